import os

from conftest import edgenas

from edgenas import cache


def test_the_least_recently_used_entry_makes_room(monkeypatch):
    monkeypatch.setenv("EDGENAS_CACHE_LIMIT", "25B")
    for age, key in enumerate(("used", "idle")):
        cache.store("images", key, bytes(10))
        os.utime(cache.cached("images", key), (age, age))
    cache.cached("images", "used")
    cache.store("parents", "new", bytes(10))
    cache.store("parents", "too large", bytes(26))
    assert {path.name for kind in cache.KINDS for path in cache.entries(kind)} == {"used", "new"}


def test_clearing_spares_an_unfinished_profile(home):
    cache.store("images", "key", bytes(10))
    journal = home / "cache" / "profiles" / "board.json"
    journal.parent.mkdir()
    journal.write_text("{}")
    assert edgenas("cache", "--json").json["bytes"] == {"images": 10, "parents": 0, "children": 0}
    assert edgenas("cache", "--clear", "--json").json["bytes"] == {"images": 0, "parents": 0, "children": 0}
    assert journal.exists()
