# ray up cluster/aws.yaml
# ray dashboard cluster/aws.yaml
# care submit -- audit s3://example-logs/chats/ --out s3://example-audits/chats
cluster_name: care
max_workers: 16
idle_timeout_minutes: 2
auth_mode: token

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false # A stopped node would keep Ray's spilled transcripts on its disk.
  # Run `ray up` from inside the VPC. Without this line, Ray opens SSH on public addresses.
  use_internal_ips: true

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/care:0.1.0
  container_name: care
  pull_before_run: true
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # It runs the driver, and no scorer or trainer.
    node_config:
      InstanceType: m6i.2xlarge
      # Needs Docker and NVIDIA's driver and toolkit, as the Deep Learning Base GPU AMI (Ubuntu) has them.
      ImageId: &image ami-00000000000000000
      # Needs the buckets, the EC2 calls that start and end nodes, and iam:PassRole for care-worker.
      IamInstanceProfile: {Name: care-head}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256, VolumeType: gp3, Encrypted: true}
  gpu-spot:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: care-worker} # Needs only the buckets.
      BlockDeviceMappings: *disk

# The image holds everything. Ray's defaults would install packages, and open the dashboard to the network.
setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
