import csv
import io
import re
from itertools import combinations

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.annotation.transcript import span_of
from rca_pipeline.core.domain import RELATIONS, Edge, KnowledgeGraph, Message, Node, ToolCall
from rca_pipeline.core.text import printable
from rca_pipeline.core.truth import Truth
from rca_pipeline.report.diagram import diagram
from rca_pipeline.report.exports import as_latex, as_text, raw_csv
from rca_pipeline.report.incident import Quote, incident_page, marked_text
from rca_pipeline.report.rendering import visible
from rca_pipeline.report.report_stage import front_page
from rca_pipeline.report.sheets import Sheet, label
from tests.support.results import DATASETS, MODELS, answer, assessed, case, finding, publish

pytestmark = pytest.mark.slow
MARKUP = '</title></svg><b id="planted">bold</b> & <script>document.title="ran"</script>'


def test_a_link_leads_to_a_transcript_where_html_stays_text(write_study, page):
    study = write_study(
        datasets=DATASETS, models=MODELS, arms=[{"workflow": "react", "model": "m"}]
    )
    name, claim = f"../{MARKUP}", f"The log says {MARKUP}"
    transcript = [
        Message(role="user", content=f"Alerts: {MARKUP}"),
        Message(role="assistant", content=f"So. {claim} Done.", tool_calls=[ToolCall(name=MARKUP)]),
    ]
    publish(
        study,
        [case(name, log=f"GET {MARKUP}")],
        [Truth(name, MARKUP, MARKUP)],
        {"react-m": [answer(name, MARKUP, fault_type=MARKUP, transcript=transcript)]},
        [assessed("react-m", name, ["RF-01"])],
        [finding("react-m", name, "RF-01", quote=claim, explanation=MARKUP, message=1)],
    )
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(front_page(study).as_uri())
    for link in ("m · react", "Transcript"):
        assert page.locator("#planted, main script").count() == 0
        page.get_by_role("link", name=link, exact=True).first.click()
        page.wait_for_load_state()
    assert page.locator("#planted, main script").count() == 0
    assert page.locator(".message.assistant mark").inner_text() == claim
    assert MARKUP in page.locator(".message.user").inner_text()
    assert f"log cart-0: GET {MARKUP}" in page.locator(".alerts").inner_text()
    assert all(url.startswith(front_page(study).parent.as_uri()) for url in requests)


def test_a_link_opens_its_attempt_and_pages_fit_a_phone(study, page):
    page.set_viewport_size({"width": 380, "height": 800})
    page.goto(front_page(study).as_uri())
    widths = []
    for link in ("m · react", "Transcript"):
        widths.append(page.evaluate("document.documentElement.scrollWidth"))
        page.get_by_role("link", name=link, exact=True).first.click()
        page.wait_for_load_state()
    assert [*widths, page.evaluate("document.documentElement.scrollWidth")] == [380] * 3
    page.locator("#arm-react-m .message").wait_for(state="visible")
    assert not page.locator("#arm-triage").is_visible()


def test_a_page_for_an_unlabelled_incident_stands_alone():
    text = incident_page(case("a", log="\x1b[31mred"), answer("a", "web-1"), "triage", ["A note."])
    assert all(part in text for part in ("web-1", "A note.", "Alert timeline", "\\x1b[31mred"))
    assert "true cause" not in text
    assert "../" not in text


def test_exports_keep_text_as_text():
    text = "=1+1 \\input{x} 50% a_b & $c$\n[d]"
    sheet = Sheet("name", "Title", "", [label("Tool", lambda row: row["tool"])], [{"tool": text}])
    assert list(csv.reader(io.StringIO(raw_csv(sheet)))) == [["tool"], [f"'{text}"]]
    escaped = r"=1+1 \textbackslash{}input\{x\} 50\% a\_b \& \$c\$ {[}d{]} \\"
    assert escaped in as_text(as_latex(sheet, "Title")).splitlines()


@given(st.text("ab ", max_size=12), st.lists(st.text("ab ", max_size=4), max_size=4))
def test_marking_keeps_the_text_and_tags_each_quote_that_is_in_it(text, quoted):
    quotes = [Quote(str(index), "RF-01", one) for index, one in enumerate(quoted)]
    html = str(marked_text(text, quotes, marked := set(), len(text) // 2))
    assert re.sub("<a .*?</a>|<.*?>", "", html) == text
    present = [quote for quote in quotes if span_of(quote.text, text)]
    assert marked == {quote.anchor for quote in present}
    inside = "".join(re.findall("<mark>(.*?)</mark>", html))
    assert all(word in inside for quote in present for word in quote.text.split())


NAMES = st.sampled_from("abcdefg")


@given(st.lists(st.builds(Edge, NAMES, st.sampled_from(RELATIONS), NAMES), max_size=14))
def test_any_graph_is_drawn_whole_with_no_cards_overlapping(edges):
    drawn = diagram(KnowledgeGraph([Node(name, "Service") for name in "abcdefg"], edges), {"a"})
    assert {name for card in drawn.cards for name in card.names} == set("abcdefg")
    for one, other in combinations(sorted(drawn.cards, key=lambda card: card.y), 2):
        assert one.x != other.x or one.y + one.height < other.y


@pytest.mark.parametrize(
    ("quote", "text", "marked"),
    [
        ("a-1 --(hosts)--> b", "So `a-1` --(hosts)--> `b`.", "a-1` --(hosts)--> `b"),
        ("CPU is up.", "**cpu**  is\nup", "cpu**  is\nup"),
        ("M1", "M12 and M1", "M1"),
        ("redis", "redis-cart", None),
        ("CPU is up", "CPU is not up", None),
        ("...", "So", None),
    ],
)
def test_a_quote_is_found_whatever_its_punctuation_but_word_for_word(quote, text, marked):
    span = span_of(quote, text)
    assert (span and text[slice(*span)]) == marked
    assert not span or not text[span[1] :][:1].isalnum()


@given(st.text())
def test_the_quick_way_to_spell_out_control_characters_is_the_sure_one(text):
    assert visible(text) == printable(text.replace("\r\n", "\n"))


def test_long_names_that_differ_in_the_middle_are_told_apart():
    names = [f"lambda_step_{one}_AWS::Lambda::Function" for one in ("readDDB", "priceLessThan55")]
    drawn = diagram(KnowledgeGraph([Node(name, "Service") for name in names], []), ())
    assert {"".join(lines) for card in drawn.cards for *_, lines in card.labels} == set(names)
