import json

import numpy as np
import pytest
from scipy import sparse

from stream_hucb.errors import UserError
from stream_hucb.simulation.features import principal_components
from stream_hucb.simulation.own_data import load_own
from stream_hucb.simulation.public_data import dataset_in, load_dataset


def test_features_are_the_principal_components_of_tf_idf():
    held = np.random.default_rng(0).random((80, 30)) < np.linspace(0.1, 0.5, 30)
    weights = held * np.log(80 / held.sum(axis=0))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    left, values, _ = np.linalg.svd(weights - weights.mean(axis=0))
    expected = left[:, :4] * values[:4]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    features = principal_components(sparse.csr_array(held), 4)
    np.testing.assert_allclose(features @ features.T, expected @ expected.T, atol=1e-8)


@pytest.mark.parametrize("held", [np.ones((5, 3)), np.ones((5, 1)), np.zeros((5, 0))])
def test_attributes_that_tell_nothing_give_no_features(held):
    assert principal_components(sparse.csr_array(held), 4).shape == (5, 0)


@pytest.mark.parametrize(
    ("name", "likes", "edges", "paths"),
    [
        ("lastfm", 720, 162, ["user>item>tag>item", "user>user>item"]),
        ("yelp", 660, 312, ["user>item>category>item", "user>item>city>item", "user>user>item"]),
        ("movielens", 660, 301, ["user>item>genre>item", "user>item>tag>item"]),
    ],
)
def test_public_layouts(published, name, likes, edges, paths):
    dataset = load_dataset(name, published)
    assert (len(dataset.users), dataset.likes.nnz, len(dataset.edges)) == (12, likes, edges)
    assert dataset.meta_paths == paths
    assert dataset_in(published / name) == name


@pytest.mark.parametrize(
    ("name", "shape", "likes"),
    [("lastfm", (1892, 17632), 92834), ("yelp", (506, 9018), 46095), ("movielens", (609, 6298), 48580)],
)
def test_the_real_files(data_dir, name, shape, likes):
    dataset = load_dataset(name, data_dir)
    assert (dataset.likes.shape, dataset.likes.nnz) == (shape, likes)
    np.testing.assert_allclose(np.linalg.norm(dataset.features, axis=1), 1)


@pytest.mark.parametrize(
    "text", ["", "userID\tother\n1\t2\n", "userID\tartistID\n1\t\n", "userID\tartistID\n1\t2\t3\n"]
)
def test_a_damaged_public_file_is_named(published, text):
    (published / "lastfm/user_artists.dat").write_text(text)
    with pytest.raises(UserError, match=r"user_artists\.dat is not the file as published"):
        load_dataset("lastfm", published)


def own(tmp_path, likes, graph=None, min_rating=None, graph_name="graph.csv"):
    (tmp_path / "likes.csv").write_bytes(likes.encode())
    (tmp_path / graph_name).write_text(graph or "")
    return load_own(tmp_path / "likes.csv", [str(tmp_path / graph_name)] if graph else [], min_rating)


def liked_pairs(dataset):
    return {(edge.source_id, edge.target_id) for edge in dataset.history()}


@pytest.mark.parametrize(
    ("text", "min_rating"),
    [
        ("user_id,item_id\n1,007\n2,7\n", None),
        ("\ufeffUser ID;Item ID\r\n\r\n1; 007\r\n2;7\r\n2;7\r\n;\r\n", None),
        ("user,item\n1.0,007\n2.0,7\n", None),
        ("song\tuser\n007\t1\n7\t2", None),
        ("userId,movieId,rating,timestamp\n1,007,4.5,0\n2,7,4,0\n2,8,3.5,0\n", 4),
        ("user_id:token\titem_id:token\trating:float\n1\t007\t5\n2\t7\t4\n2\t8\t1\n", 4),
        ("customer,sku,review rating\n1,007,5\n2,7,4\n2,8,1\n", 4),
        ("user;item;rating\n1;007;4,5\n2;7;4,0\n2;8;3,5\n", 4),
        ("user,item,clicked\n1,007,TRUE\n2,7,1\n2,8,false\n", None),
        ("user,item,clicked\n1,007,1\n1,007,0\n2,7,0\n2,7,1\n", None),
    ],
)
def test_likes_as_people_save_them(tmp_path, text, min_rating):
    assert liked_pairs(own(tmp_path, text, min_rating=min_rating)) == {("1", "007"), ("2", "7")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n3,4\n", "no user_id column"),
        ("user,item,rating\n1,2,5\n", "--min-rating"),
        ("user,item,rating\n1,2,1\n1,3,n/a\n", r"likes\.csv:3: rating: 'n/a'"),
        ("user,item\n1,2\n3,\n", r"likes\.csv:3: item: '' has no value"),
        ("user,item\n1,2,3\n", r"likes\.csv:2: the row has 3 cells"),
        ("user,item\n", "holds no likes"),
        ("user,item,liked\n1,2,no\n", "no user has a like"),
        ("user,timestamp\n1,2\n", "no item_id column"),
        ("user,item,star_rating\n1,2,5\n", "--min-rating"),
        ("user,item,Bewertung\n1,2,5\n1,3,1\n", "Bewertung may be a rating"),
        ("user,item,enjoyed\n1,2,yes\n1,3,no\n", "enjoyed may be one"),
    ],
)
def test_unclear_likes_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        own(tmp_path, text)


def test_own_edges_give_meta_paths_in_either_direction_and_under_the_likes_name_for_items(tmp_path):
    dataset = own(tmp_path, "user,movie_id\n1,a\n2,b\n", "genre,movie_id\nx,a\ny,b\ny,unknown\n")
    assert dataset.meta_paths == ["user>item>genre>item"]
    assert dataset.edges.select("source_id", "target_id").rows() == [("a", "x"), ("b", "y")]


def test_ids_saved_as_floats_still_meet_their_edges(tmp_path):
    for likes, graph in [("7", "7.0"), ("7.0", "7")]:
        dataset = own(tmp_path, f"user,item\n1,{likes}\n", f"item,version\n{graph},1.5\n")
        assert dataset.edges.select("source_id", "target_id").rows() == [("7", "1.5")]


def test_edges_that_match_nothing_are_refused(tmp_path):
    with pytest.raises(UserError, match="no edge of"):
        own(tmp_path, "user,item\n1,a\n", "shop_id,tag\na,x\n")


def test_events_bring_features_and_deletions_but_never_the_answers(tmp_path):
    edge = {"type": "edge", "source_type": "user", "source_id": 1, "target_type": "item", "timestamp": 1}
    events = [
        {"type": "node", "node_type": "item", "node_id": "a", "timestamp": 1, "features": [3, 4]},
        edge | {"target_id": "c", "timestamp": 2, "deleted": True},
        *(edge | {"target_id": item} for item in "abc"),
    ]
    dataset = own(
        tmp_path, "user,item\n1,a\n2,b\n2,c\n", "\n".join(map(json.dumps, events)), None, "graph.jsonl"
    )
    assert dataset.edges.select("source_id", "target_id").rows() == [("b", "1")]
    assert dataset.features.tolist() == [[3, 4], [0, 0], [0, 0]]
