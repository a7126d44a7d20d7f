# Every job here runs as this account. Use the role, the secret, or both.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: care
  annotations:
    # By role, on EKS: it must list and get the inputs, and list, get, put and delete in --out.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/care
# By secret: each line of the file becomes a variable on every node, such as AWS_ACCESS_KEY_ID,
# AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL, OPENAI_API_KEY or HF_TOKEN.
#   kubectl create secret generic care --from-env-file=care.env
