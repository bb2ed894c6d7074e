"""Meta-paths as users write them."""

from typing import NamedTuple

USER = "user"
ITEM = "item"


class MetaPath(NamedTuple):
    name: str
    # The part that relates users to users or items to items, such as ("item", "tag", "item").
    types: tuple[str, ...]

    @property
    def user_centric(self) -> bool:
        return self.types[0] == USER


def parse_meta_path(text: str) -> MetaPath:
    types = tuple(part.strip() for part in text.replace("->", ">").replace("→", ">").split(">"))
    if len(types) >= 3 and all(types) and types[0] == USER and types[-1] == ITEM:
        if types[1] == ITEM:
            return MetaPath(">".join(types), types[1:])
        if types[-2] == USER:
            return MetaPath(">".join(types), types[:-1])
    raise ValueError(
        f"{text!r} is not a meta-path: write user>item>…>item (such as user>item>tag>item) "
        "or user>…>user>item (such as user>user>item)"
    )
