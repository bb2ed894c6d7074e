import pytest

from tests.driver import PATHS, Driver, click, edge, impression, node, processor, request, tick


@pytest.fixture
def driver():
    played = processor("popularity", meta_paths=PATHS, settings={"catalogue": {"shortlist": 60}})
    played.process([*(edge(f"item:{number}", f"tag:{number // 3}") for number in range(3000)), tick(0)])
    return Driver(played)


def shortlist(driver, user, number=0, **fields):
    return set(driver.processor.probabilities(request(number, user, **fields)))


def test_a_shortlist_has_similar_friendly_shared_and_popular_items(driver):
    driver.processor.process([edge("user:u", "user:friend"), edge("user:u", "item:30")])
    for user, item in [("friend", "500"), ("twin", "30"), ("twin", "700"), (None, "900")]:
        driver.teach(user, [item], [item])
    for item in list(range(1000, 1100)) * 2 + [900] * 3:
        driver.teach(None, [item], [item])
    assert shortlist(driver, "u") >= {"31", "32", "500", "700", "900"}
    assert shortlist(driver, None) & {"500", "700", "900"} == {"900"}
    assert len(shortlist(driver, "u")) == len(shortlist(driver, "stranger")) == 60


def test_new_items_are_favoured_and_any_item_can_appear(driver):
    driver.processor.process([node("item:new")])
    lists = [shortlist(driver, "u", number) for number in range(1000)]
    assert sum("new" in found for found in lists) > 300
    assert len(set.union(*lists)) == 3001


def test_a_mostly_excluded_catalogue_still_gives_what_is_left(driver):
    assert shortlist(driver, "u", exclude=list(range(2, 3000))) == {"0", "1"}


def test_the_shortlist_is_logged(driver):
    offered = shortlist(driver, "u", 1)
    [decision] = driver.processor.process([request(1)])
    [outcome] = driver.processor.process([impression(1, decision.items), tick(100)])
    assert set(outcome.candidates) == offered


@pytest.mark.parametrize("candidates", [None, list("abc")])
def test_what_was_clicked_is_kept_out_at_once(candidates):
    played = processor(settings={"catalogue": {"exclude_clicked": True}})
    played.process([*(node(f"item:{item}") for item in "abc"), edge("item:c", "user:u")])
    played.process([click(1, "a"), impression(1, "ab", user_id="u")])
    assert played.probabilities(request(2, candidates=candidates)) == {"b": 1}
    assert len(played.probabilities(request(2, "other", candidates=candidates))) == 3


def test_an_item_is_shown_to_a_user_so_many_times():
    played = processor(settings={"catalogue": {"max_shows": 2}})
    asked = request("next", candidates=["a", "b"])
    played.process([impression(1, "a", user_id="u"), impression(1, "ab", user_id="u")])
    assert played.probabilities(asked).keys() == {"a", "b"}
    played.process([impression(2, "a", user_id="u")])
    assert played.probabilities(asked).keys() == {"b"}
