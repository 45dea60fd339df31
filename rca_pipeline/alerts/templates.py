"""Log templates, mined with Drain."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from drain3.drain import Drain

ROUGH_SIMILARITY = 0.4
"""Drain's default: the share of words that lines of one template have in common."""
MESSAGE_LENGTH = 400
"""How much of a log message is read, and kept as an example."""
MASKED = rf"regexp_replace(left(message, {MESSAGE_LENGTH}), '[\w-]*\d[\w-]*', '<*>', 'g')"
"""SQL for a message without its numbers and ids. Few of these are distinct, so Drain, which
is slow, sees thousands of lines in place of millions."""
GIST = rf"""if(contains(message, chr(10)), concat(
    left(split_part(message, chr(10), 1), {MESSAGE_LENGTH // 4}), ' ... ',
    coalesce(
        regexp_extract_all(message, '\n(?:Caused by: )?([\w.$]+(?:Error|Exception)\b.*)', 1)[-1],
        regexp_extract(message, '\n(\S.*)\s*$', 1)
    )
), message)"""
"""SQL for a message on one line. Of a traceback it keeps the first line and the last exception."""


class _IndexedDrain(Drain):  # type: ignore[misc]
    """Drain's own results, without comparing each line with every template of its length."""

    def __init__(self, similarity: float) -> None:
        super().__init__(sim_th=similarity)
        self._having: defaultdict[tuple[int, int, str], set[int]] = defaultdict(set)

    def add_seq_to_prefix_tree(self, root_node: Any, cluster: Any) -> None:
        super().add_seq_to_prefix_tree(root_node, cluster)
        for place, word in enumerate(words := cluster.log_template_tokens):
            self._having[len(words), place, word].add(cluster.cluster_id)

    def fast_match(
        self, cluster_ids: Sequence[int], tokens: list[str], sim_th: float, include_params: bool
    ) -> Any:
        # A template may differ in only so many places, so it agrees in one of any more than that.
        count = len(tokens)
        agreeing = [
            [
                self._having[count, place, key]
                for key in (word, self.param_str)[: 1 + include_params]
            ]
            for place, word in enumerate(tokens)
        ]
        agreeing.sort(key=lambda sets: sum(map(len, sets)))
        rarest = agreeing[: count + 1 - int(sim_th * count)] if sim_th <= 1 else []
        possible = set[int]().union(*(ids for sets in rarest for ids in sets))
        near = sorted(possible.intersection(cluster_ids))
        return super().fast_match(near, tokens, sim_th, include_params)


def mine(counts: Mapping[str, int], similarity: float) -> dict[str, str]:
    """The template of each text. Drain depends on order, so the commonest texts go first."""
    drain = _IndexedDrain(similarity)
    ordered = sorted(counts, key=lambda text: (-counts[text], text))
    clusters = {text: drain.add_log_message(text)[0] for text in ordered}
    return {text: cluster.get_template() for text, cluster in clusters.items()}


def match(texts: Iterable[str], templates: Iterable[str], similarity: float) -> dict[str, str]:
    """The nearest template of each text that has one. A wildcard agrees with any word."""
    texts, templates = set(texts), set(templates)
    found = {text: text for text in texts & templates}
    drain = _IndexedDrain(float("inf"))  # Keeps every template apart.
    for template in sorted(templates) if texts - templates else ():
        drain.add_log_message(template)
    for text in texts - templates:
        words = text.split()
        if cluster := drain.tree_search(drain.root_node, words, similarity, include_params=True):
            found[text] = cluster.get_template()
    return found
