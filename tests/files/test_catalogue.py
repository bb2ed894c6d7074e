import polars as pl
import pytest

from stream_hucb.errors import UserError
from stream_hucb.files.catalogue import read_catalogue

SHOP = """SKU,Title,Category,Tags,Price,In Stock,Brand ID,Zip,URL,Added
a,"Hat, red",hats,wool|red,"1,234.50",yes,7,01234,https://shop.test/x,2024-01-15
b,Cap | Acme,hats,wool,12,no,7,01235,https://shop.test/x,2024-01-15
c,Mug,mugs,NULL,,YES,8,01236,https://shop.test/y,2024-01-16
"""


def catalogue(tmp_path, text, hints="", columns=None):
    (tmp_path / "items.csv").write_text(text)
    return read_catalogue(f"{tmp_path / 'items.csv'}{hints}", columns)


def properties(found):
    return {node.node_id: node.properties for node in found.nodes}


def test_columns_are_typed_properties_and_shared_labels_are_meta_paths(tmp_path):
    found = catalogue(tmp_path, SHOP)
    a, b, c = properties(found).values()
    assert a == {
        "title": "Hat, red",
        "category": "hats",
        "tags": ["wool", "red"],
        "price": 1234.5,
        "in_stock": True,
        "brand_id": "7",
        "zip": "01234",
        "url": "https://shop.test/x",
        "added": "2024-01-15",
    }
    assert (b["title"], b["tags"], b["in_stock"]) == ("Cap | Acme", ["wool"], False)
    assert c.keys().isdisjoint({"tags", "price"})
    assert found.meta_paths == [f"user>item>{name}>item" for name in ("category", "brand_id", "tags")]
    assert "Tags as a list, Price as a number, In Stock as yes or no" in found.reading


def test_parquet_keeps_its_types(tmp_path):
    row = {"tags": ["a, b", "c"], "price": 1.234, "new": True}
    pl.DataFrame([row | {"id": 7}]).write_parquet(tmp_path / "items.parquet")
    assert properties(read_catalogue(tmp_path / "items.parquet")) == {"7": row}


def test_the_long_form(tmp_path):
    found = catalogue(tmp_path, "item_id,type,value\na,tag,1\na,tag,2\nb,tag,1\na,year,1999\nb,brand,x\n")
    assert properties(found) == {"a": {"tag": ["1", "2"], "year": 1999}, "b": {"tag": ["1"], "brand": "x"}}
    assert found.meta_paths == ["user>item>tag>item"]


def test_rows_of_one_item_add_up(tmp_path):
    found = catalogue(tmp_path, "item,tag,price\na,x,1\na,y,2\nb,x,3\n")
    assert properties(found) == {"a": {"tag": ["x", "y"], "price": 2}, "b": {"tag": ["x"], "price": 3}}


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["Action, Comedy", "Action", "Comedy, Drama"], ["Action", "Comedy"]),
        (["Action; Comedy", "Drama"], ["Action", "Comedy"]),
        (["Portland, OR", "Salem, OR", "Reno, NV"], "Portland, OR"),
        (["Salt &amp; Pepper", "Tea"], "Salt &amp; Pepper"),
    ],
)
def test_a_comma_joins_values_only_where_they_recur(tmp_path, cells, first):
    text = "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))
    assert catalogue(tmp_path, "item,group\n" + text).nodes[0].properties == {"group": first}


def test_an_odd_cell_or_a_long_text_loses_no_item(tmp_path):
    found = catalogue(tmp_path, f"item,price,about\na,ask us,{'x' * 2000}\nb,1,\nc,2,\nd,3,\n,4,\n")
    assert properties(found)["a"] == {"about": "x" * 1024}
    assert "passed over 1 cells of price that are not numbers; shortened about for 1 items" in found.reading
    assert [each.detail for each in found.rejected] == ["item: '' has no value"]


def test_a_title_is_no_header_a_total_no_item_and_spellings_are_pointed_out(tmp_path):
    with pytest.raises(UserError, match="remove any title"):
        catalogue(tmp_path, "Stock,,\n" + SHOP)
    found = catalogue(tmp_path, "sku,kind,price\na,Caf\xe9,1\nb,Cafe\u0301,2\nc,CAF\xc9,3\nTotal,,6\n")
    assert [each["kind"] for each in properties(found).values()] == ["Caf\xe9", "Caf\xe9", "CAF\xc9"]
    assert "kept spellings such as 'CAF\xc9' and 'Caf\xe9' apart" in found.reading


def test_the_item_column_can_be_named(tmp_path):
    text = "Nummer,Farbe\n1,rot\n"
    with pytest.raises(UserError, match=r"items.csv:item_id=NAME"):
        catalogue(tmp_path, text)
    for found in (
        catalogue(tmp_path, text, ":item_id=Nummer"),
        catalogue(tmp_path, text, "", {"item_id": "Nummer"}),
    ):
        assert properties(found) == {"1": {"farbe": "rot"}}
