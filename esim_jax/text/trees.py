"""Binary trees over a sentence. Leaf i is node 2i, and inner node i is node 2i + 1.

A tree is the list of each inner node's two children. Children come before their parent, so the
last inner node is the root.
"""

import functools

Tree = list[tuple[int, int]]


def read_parse(parse: str, max_tokens: int = 500) -> tuple[list[str], Tree]:
    """Parse `( ( A dog ) barks )` into its leaves and its tree, or raise ValueError."""
    leaves: list[str] = []
    tree: Tree = []
    open_nodes: list[list[int]] = [[]]
    for token in parse.replace("\t", " ").strip().split(" "):
        if token == "(":
            open_nodes.append([])
            if len(open_nodes) > 2 * max_tokens:
                raise ValueError(f"it is nested deeper than the limit of {2 * max_tokens}")
        elif token == ")":
            if len(open_nodes) == 1:
                raise ValueError("a bracket is closed that was never opened")
            children = open_nodes.pop()
            if len(children) == 2:
                tree.append((children[0], children[1]))
                children = [2 * len(tree) - 1]
            if len(children) != 1:
                raise ValueError(f"a node has {len(children)} children")
            open_nodes[-1] += children
        elif token:
            if len(token) > 1 and token[0] == "(" and token[1].isalpha():
                raise ValueError(f"brackets must stand between spaces, unlike in {token[:20]!r}")
            open_nodes[-1].append(2 * len(leaves))
            leaves.append(token)
    if len(open_nodes) > 1:
        raise ValueError("a bracket is never closed")
    if len(open_nodes[0]) != 1:
        raise ValueError("its words are not joined into one tree")
    if len(leaves) > max_tokens:
        raise ValueError(f"it has more than the limit of {max_tokens} words, data.max_tokens")
    return leaves, tree


@functools.cache
def full_tree(leaves: int) -> Tree:
    """Build a tree by merging neighbours, level by level. An odd one waits for the next level."""
    tree: Tree = []
    level = list(range(0, 2 * leaves, 2))
    while len(level) > 1:
        merged = []
        for children in zip(level[::2], level[1::2], strict=False):
            tree.append(children)
            merged.append(2 * len(tree) - 1)
        level = merged + level[2 * len(merged) :]
    return tree


def phrases(leaves: list[str], tree: Tree) -> list[str]:
    """Return the words under each node."""
    nodes = [""] * (2 * len(leaves) - 1)
    nodes[::2] = leaves
    for index, (left, right) in enumerate(tree):
        nodes[2 * index + 1] = f"{nodes[left]} {nodes[right]}"
    return nodes
