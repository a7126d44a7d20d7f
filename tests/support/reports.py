"""Read a run's report as a reader would, and bend synthetic runs into awkward shapes."""

import msgspec
import pyarrow as pa
from bs4 import BeautifulSoup

from care.report import write_report
from care.store import schemas

HOSTILE = (
    "</p></details><script>document.title = 'ran'</script><img src=http://127.0.0.1:9/x onerror=alert(1)>\n"
    "**bold** [link](http://127.0.0.1:9/) {{ 7 * 7 }} &amp; \x1b[31mred\x00 \u202eesrever"
)
HOSTILE_AS_SHOWN = HOSTILE.replace("\x1b", "⟨U+001B⟩").replace("\x00", "⟨U+0000⟩").replace("\u202e", "⟨U+202E⟩")


def read_report(run, **options):
    return BeautifulSoup(write_report(run, **options).read_bytes(), "html.parser")


def words(element):
    return " ".join(element.get_text().split())


def ask(run, query):
    with run.query() as database:
        return database.sql(query).fetchall()


def change_model(run, **changes):
    manifest = run.read_manifest()
    manifest.model = msgspec.structs.replace(manifest.model, **changes)
    run.write_manifest(manifest)


def add_exemplars(run, text):
    rows = [
        {"reply_id": reply_id, "principle": key, "client": text, "reply": text, "rationale": f"{key}: {text}"}
        for (reply_id,) in ask(run, "SELECT reply_id FROM scores")
        for key in run.read_manifest().model.rubric.keys
    ]
    run.part("exemplars", "0").publish_table(pa.Table.from_pylist(rows, schemas.EXEMPLARS))
