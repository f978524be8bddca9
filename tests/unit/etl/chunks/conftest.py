import pytest


@pytest.fixture(
    params=[{}, {"parallel": 3}, {"parallel": 3, "processes": True}], ids=["inline", "threads", "processes"]
)
def workers(request):
    return request.param


class Diary:
    """What the work did, on disk, so that forked workers can write to it too."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def note(self, *words):
        with self.path.open("a") as file:
            file.write(" ".join(map(str, words)) + "\n")

    def lines(self):
        return self.path.read_text().splitlines()

    def numbers(self):
        return sorted(map(int, self.lines()))


@pytest.fixture
def diary(tmp_path):
    return Diary(tmp_path / "diary")
