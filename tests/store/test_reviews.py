import shutil
from pathlib import Path

import pytest

from care.store.location import Location
from care.store.reviews import Rating, ReviewFolder
from care_model.errors import CareError


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/review-v1", tmp_path, dirs_exist_ok=True)
    return ReviewFolder(Location.of(tmp_path))


def test_format_1_is_read_and_a_later_rating_replaces_an_earlier(folder):
    (sheet,) = folder.sheets()
    assert (sheet.targeted, sheet.rows[1].chance) == (["reply-1", "reply-3"], 0.25)
    assert folder.ratings() == [Rating(sheet.id, "ana", "reply-1", "warmth", -1)]
    folder.add_ratings([Rating(sheet.id, "Ana", "reply-1", "warmth", 0)])
    assert [rating.level for rating in folder.ratings()] == [0]


@pytest.mark.parametrize(("content", "cause"), [(b'{"format_version": 2}', "Upgrade CARE"), (b'{"form', "damaged")])
def test_an_unreadable_file_is_named(content, cause, folder):
    (folder.root / "ratings/000002.json").publish(content)
    with pytest.raises(CareError, match=f"000002.json.*{cause}"):
        folder.ratings()
