"""The paper's equations in float64 NumPy, one pair at a time, with no padding and no tricks."""

import jax
import numpy as np

from esim_jax.model.matching import SCALE


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def dense(w, x):
    return x @ w["kernel"] + w["bias"]


def lstm(w, xs):
    h = c = np.zeros(len(w["recurrent_kernel"]))
    states = []
    for x in xs:
        i, f, g, o = (x @ w["input_kernel"] + h @ w["recurrent_kernel"] + w["bias"]).reshape(4, -1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return np.array(states)


def tree_lstm(w, xs, tree):
    states = np.zeros((len(xs), len(w["bias"]) // 4))

    def visit(node):
        zero = np.zeros(states.shape[1])
        (h_left, c_left), (h_right, c_right) = (
            map(visit, tree[node // 2]) if node % 2 else [(zero, zero)] * 2
        )
        i, f, u, o = (xs[node] @ w["input_kernel"] + w["bias"]).reshape(4, -1)
        r = (np.concatenate([h_left, h_right]) @ w["recurrent_kernel"]).reshape(5, -1)
        c = sigmoid(f + r[1]) * c_left + sigmoid(f + r[2]) * c_right
        c = c + sigmoid(i + r[0]) * np.tanh(u + r[3])
        states[node] = sigmoid(o + r[4]) * np.tanh(c)
        return states[node], c

    visit(root(tree))
    return states


def root(tree):
    return 2 * len(tree) - 1 if tree else 0


def layer(w, xs, tree):
    if "kernel" in w:
        return np.maximum(dense(w, xs), 0)
    if tree is not None:
        return tree_lstm(w, xs, tree)
    return np.hstack([lstm(w["forward"], xs), lstm(w["backward"], xs[::-1])[::-1]])


def forward(w, ids, vectors, trees=(None, None), masks=((1, 1), (1, 1), 1, 1), /, **settings):
    """Logits and both attention matrices. The arguments have a premise and a hypothesis each.

    `masks` are dropout's: before each BiLSTM, one a sentence, and before each dense layer.
    """
    encoded = []
    for side in 0, 1:
        xs = np.hstack([w["embedding"][ids[side]], vectors[side]])
        if trees[side] is not None:
            xs = np.array([row for x in xs for row in (x, w["inner_node"])][:-1])
        encoded.append(layer(w["encode"], xs * masks[0][side], trees[side]))
    scores = encoded[0] @ encoded[1].T
    attention, roots, pooled = (softmax(scores), softmax(scores.T)), [], []
    for side, name in enumerate(("premise", "hypothesis")):
        x, aligned = encoded[side], attention[side] @ encoded[1 - side]
        if settings.get("attention", name) != name:
            aligned = np.zeros_like(x)
        parts = (
            [x, aligned] if "enhancement" in settings else [x, aligned, x - aligned, x * aligned]
        )
        enhanced = np.maximum(dense(w["enhance"], np.hstack(parts)), 0)
        inputs = enhanced * masks[1][side]
        if "exact_match" in settings:  # and the other two
            own, other = (
                vectors[s] / np.linalg.norm(vectors[s], axis=1)[:, None] for s in (side, 1 - side)
            )
            exact, soft = np.isin(ids[side], ids[1 - side]), (own @ other.T).max(1).clip(0)
            features = np.stack([exact, soft, settings["rarities"][side]], axis=1)
            inputs = np.hstack([inputs, SCALE * (features - 0.5)])
        v = layer(w["compose"], inputs, trees[side])
        pooled += [v.sum(0)] if "pooling" in settings else [v.mean(0), v.max(0)]
        roots += [] if trees[side] is None else [v[root(trees[side])]]
    hidden = np.tanh(dense(w["classify"], np.concatenate(roots + pooled) * masks[2]))
    if "symmetric" in settings:
        swapped = np.concatenate(roots[::-1] + pooled[2:] + pooled[:2])
        hidden = (hidden + np.tanh(dense(w["classify"], swapped))) / 2
    logits = dense(w["output"], hidden * masks[3])
    if "cosine" in settings:
        a, b = (np.sqrt(settings["rarities"][s]) @ w["embedding"][ids[s]] for s in (0, 1))
        logits[0] += w["cosine_scale"] * (a @ b / np.linalg.norm(a) / np.linalg.norm(b) - 0.4)
    if "overlap_weight" in settings:
        rarity = settings["rarities"]
        a, b = (rarity[s] @ np.isin(ids[s], ids[1 - s]) / rarity[s].sum() for s in (0, 1))
        logits[0] += settings["overlap_weight"] * np.sqrt(a * b)
    return logits, *attention


def gradient(function, weights):
    """Central differences for every weight."""

    def of(leaf):
        result = np.zeros_like(leaf)
        for index, value in np.ndenumerate(leaf.copy()):
            for sign in 1, -1:
                leaf[index] = value + sign * 1e-6
                result[index] += sign * function(weights) / 2e-6
            leaf[index] = value
        return result

    return jax.tree.map(of, weights)
