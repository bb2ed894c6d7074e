import sys

import pytest

from stream_hucb.cli import main
from stream_hucb.simulation.generated import generate_dataset


@pytest.fixture(scope="session")
def dataset():
    return generate_dataset(users=60, items=300, likes_each=20)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command in a scratch folder: its output, or its message if it failed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stream-hucb", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        return output.out if not stop.value.code else f"{stop.value.code}\n{output.err}"

    return run


@pytest.fixture
def published(tmp_path):
    """A few made-up rows in each public data set's layout: 12 users, each with 60 of 150 items."""
    pairs = [(user, (user * 11 + step) % 150) for user in range(12) for step in range(60)]
    ratings = [(user, item, 2 if number % 60 >= 55 else 5) for number, (user, item) in enumerate(pairs)]
    items, friends = range(150), [(user, (user + 1) % 12) for user in range(12)]
    files = {
        "lastfm/user_artists.dat": [("userID", "artistID", "weight"), *ratings],
        "lastfm/user_taggedartists.dat": [("userID", "artistID", "tagID"), *((0, i, i // 10) for i in items)],
        "lastfm/user_friends.dat": [("userID", "friendID"), *friends, *((b, a) for a, b in friends)],
        "yelp/user_business.dat": [*ratings, (99, 0, 5)],
        "yelp/business_category.dat": [(item, item // 10, 1) for item in items],
        "yelp/business_city.dat": [(item, item % 3, 1) for item in items],
        "yelp/user_user.dat": [(*pair, 1) for pair in [*friends, (0, 99)]],
        "movielens/ratings.csv": [("userId", "movieId", "rating"), *ratings],
        "movielens/movies.csv": [
            ("movieId", "title", "genres"),
            *((i, '"A, B"', f"G{i // 10}|All") for i in items),
        ],
        "movielens/tags.csv": [("userId", "movieId", "tag"), (0, 1, "Funny"), (1, 1, "funny")],
    }
    for name, rows in files.items():
        path, separator = tmp_path / "data" / name, "," if name.endswith(".csv") else "\t"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(separator.join(map(str, row)) + "\r\n" for row in rows))
    return tmp_path / "data"
