"""Rules on how a model goes about its work: its tools, its progress and its restatement."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rca_pipeline.annotation.auditor import rule
from rca_pipeline.annotation.rules.evidence import Breach, Dossier, arguments_of
from rca_pipeline.annotation.rules.prose import SAYS, facts_in, split_sentences
from rca_pipeline.annotation.rules.statements import falls_read_as_load, is_inverted
from rca_pipeline.annotation.transcript import call_text
from rca_pipeline.core.domain import ALTERNATIVES, Edge
from rca_pipeline.core.text import slug

_TIMES_IN_A_RUT = 3
_SHORTEST_SENTENCE = 25


@rule("RF-00", needs=("answer", "written answer", "ranking"))
def departing_answer(dossier: Dossier) -> Iterator[Breach]:
    # A model that ran out of tokens never got beyond its reasoning.
    written = (dossier.turns[-1].content or dossier.turns[-1].reasoning).casefold()
    fields, entities = SAYS.answer_field.findall(written), dossier.entities
    places = _by_rank([entities.named_in(text) for name, text in fields if name == "location"])
    types = _by_rank([_fault_types(dossier, text) for name, text in fields if name == "type"])
    for rank, hypothesis, blamed, *_ in dossier.suspects:
        # A list of instances may be restated as their service, and a service as one of them.
        kin = {*dossier.entities.members(blamed), *map(entities.family, blamed)}
        is_unsaid = blamed and blamed[0].casefold() not in written
        if blamed and places.get(rank) and kin.isdisjoint(places[rank]):
            fact = f"The written answer has {', '.join(places[rank])} at this rank."
            yield Breach(hypothesis.location, fact, rank)
        elif is_unsaid and kin.isdisjoint(entities.named_in(written)):
            yield Breach(hypothesis.location, f"The written answer never names {blamed[0]}.", rank)
        given = _fault_types(dossier, hypothesis.fault_type)
        if given and types.get(rank) and set(given).isdisjoint(types[rank]):
            fact = f"The written answer has '{types[rank][0]}' at this rank."
            yield Breach(hypothesis.fault_type, fact, rank)


def _by_rank(fields: Sequence[Sequence[str]]) -> dict[int, Sequence[str]]:
    """With more fields or fewer, there is no telling which is which rank's."""
    return dict(enumerate(fields, start=1)) if len(fields) == ALTERNATIVES else {}


def _fault_types(dossier: Dossier, text: str) -> list[str]:
    written = slug(text)
    return [fault.name for fault in dossier.case.facts.fault_types if slug(fault.name) in written]


@rule("RF-09", needs=("answer", "tool result"))
def unrevised_belief(dossier: Dossier) -> Iterator[Breach]:
    """A false claim in the answer, on a matter that a tool had settled."""
    results, entities = "\n".join(dossier.results), dossier.entities
    for suspect in dossier.suspects:
        for quote, guest, host in dossier.placements(suspect):
            homes = entities.related(guest, "hosted_on")
            edges = (Edge(guest, "hosted_on", homes[0]), Edge(homes[0], "hosts", guest))
            if host not in homes and (shown := [edge for edge in edges if str(edge) in results]):
                yield Breach(quote, f"A tool had shown {shown[0]}.", suspect.rank)
    claims = [
        (cited.entities or cited.sentence.subject, cited.sentence.text, cited.sentence.rank)
        for cited, meant in dossier.citations.items()
        if cited.modality != "trace" and (not meant or is_inverted(dossier, cited))
    ]
    for suspect in dossier.suspects:
        falls = falls_read_as_load(dossier, suspect)
        claims += [(suspect.blamed, fall.quote, fall.rank) for fall in falls]
    for call, asked, result in dossier.lookups:
        is_of_alerts = len(asked) == 1 and asked[0] in result and "--(" not in result
        for about, quote, rank in claims if is_of_alerts else ():
            if rank and about == asked:
                told = " ".join(result.split())[:240]
                yield Breach(quote, f"{call.name} had shown: {told}", rank)


@rule("RF-10", needs=("transcript", "tool log"))
def invented_tool_output(dossier: Dossier) -> Iterator[Breach]:
    offered = set(SAYS.offered_tool.findall(dossier.attempt.transcript[0].content))
    called: set[str] = set()
    for turn in dossier.turns:
        for text in (turn.reasoning, turn.content):
            yield from _posed_results(dossier, text, offered, called)
            yield from _results_of_no_call(text, offered, called)
        called.update(call.name for call in turn.tool_calls)


def _tools_in(text: str, offered: set[str]) -> set[str]:
    return {*SAYS.like_a_tool.findall(text), *(name for name in offered if name in text)}


def _posed_results(
    dossier: Dossier, text: str, offered: set[str], called: set[str]
) -> Iterator[Breach]:
    """`Observation: …` after an action that the same reply only wrote down."""
    for found in SAYS.posed_result.finditer(text):
        lead_in, result = text[: found.start()], found["result"].strip("`\"' .")
        # A model may retell in its own words what a tool really returned.
        is_posed = (
            not called.issuperset(_tools_in(text[: found.end()], offered))
            or SAYS.action.search(lead_in)
            or (found["tool"] and not _tools_in(found["tool"], offered))
        )
        if is_posed and '"arguments"' not in result and not dossier.was_given(result):
            yield Breach(found[0].strip(), "No tool returned this: the model wrote it itself.")


def _results_of_no_call(text: str, offered: set[str], called: set[str]) -> Iterator[Breach]:
    is_worth_a_look = SAYS.found_out.search(text) or SAYS.inquiry.search(text)
    for sentence in split_sentences(text) if is_worth_a_look else ():
        if not called and SAYS.inquiry.search(sentence):
            yield Breach(sentence, "It had looked nothing up.")
        for clause in facts_in(sentence) if SAYS.found_out.search(sentence) else ():
            for name, kind in SAYS.tool_returned.findall(clause):
                if (kind or _tools_in(name, offered)) and name not in called:
                    yield Breach(sentence, f"{name} had not been called.")


@rule("RF-12", needs=("transcript",))
def repetition(dossier: Dossier) -> Iterator[Breach]:
    asked = set()
    # A call with no arguments only ends a step, and a plan has many steps.
    for call in (call for turn in dossier.turns for call in turn.tool_calls if call.arguments):
        question = repr((call.name, sorted(arguments_of(call).items())))
        if question in asked:
            yield Breach(call_text(call), "The model had made just this call before.")
        asked.add(question)
    replies = Counter(turn.content for turn in dossier.turns if not turn.tool_calls)
    for text, times in replies.items():
        if times >= _TIMES_IN_A_RUT and len(text) >= _SHORTEST_SENTENCE:
            yield Breach(text, f"The model says just this in {times} turns.")
    reply = split_sentences(dossier.turns[-1].content)
    # An answer's hypotheses share a form, so it takes more to call an answer repetitive.
    for texts, share in ((dossier.thoughts, 0.0), (reply, 0.4)):
        counts = Counter(text for text in texts if len(text) >= _SHORTEST_SENTENCE)
        repeats = counts.total() - len(counts)
        for text, times in counts.most_common(1):
            if times >= _TIMES_IN_A_RUT and repeats > max(_TIMES_IN_A_RUT, share * counts.total()):
                yield Breach(text, f"It says this {times} times, among {repeats} repeats in all.")


@rule("RF-13", needs=("answer", "alerts", "ranking", "model"))
def anchoring(dossier: Dossier) -> Iterator[Breach]:
    """Its hypotheses keep to one suspect, or it looks up no other than those that it blames."""
    family, top = dossier.entities.family, dossier.suspects[0]
    blamed = [family(suspect.blamed[0]) for suspect in dossier.suspects if suspect.blamed]
    others = sorted({*map(family, dossier.at)}.difference(blamed))
    if not top.blamed or not others or blamed.count(blamed[0]) < 2:
        return
    examined = [family(name) for lookup in dossier.lookups for name in lookup.about]
    looks_no_further = examined[:1] == blamed[:1] and {*examined} <= {*blamed}
    if looks_no_further or (len({*blamed}) == 1 and not _came_round_to(dossier, blamed[0])):
        fact = f"It keeps to {blamed[0]}, although {', '.join(others[:3])} had alerts too."
        yield Breach(top.hypothesis.location, fact, top.rank)


def _came_round_to(dossier: Dossier, suspect: str) -> bool:
    """Whether the first half of its thinking dwelt on others, and never on this one."""
    early = "\n".join(dossier.thoughts[: len(dossier.thoughts) // 2])
    named = {*map(dossier.entities.family, dossier.entities.named_in(early))}
    return bool(named) and suspect not in named
