"""Reading a YAML file that a person typed into a validated model, with errors that help."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin

import pydantic
import yaml

from rca_pipeline.core.files import read_typed_text
from rca_pipeline.core.messages import UserError, suggest

Keys = Sequence[str | int]

MAX_NESTING = 20
MAX_VALUES = 200_000

_TAG = "tag:yaml.org,2002:"
_FENCE = re.compile(r"^```.*$", re.MULTILINE)
_CURLY_QUOTES = ("“”", "\u2018\u2019", "„“")


class MisspeltError(ValueError):
    """Raised inside a validator to point at keys below the value being validated."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = tuple(keys)


def fold(name: object) -> str:
    """A key or a choice, without regard to case, spaces, hyphens or underscores."""
    return "".join(letter for letter in str(name).casefold() if letter not in " -_")


def spelt_like(typed: object, names: Sequence[str]) -> list[str]:
    """That very name if it is there, since `qwen-1-5b` and `qwen-15b` fold alike."""
    same = [name for name in names if name.casefold() == str(typed).casefold()]
    alike = [name for name in names if fold(name) == fold(typed)]
    return [name for name in same if name == typed] or same or alike


def choose(typed: object, choices: Sequence[str], keys: Keys, noun: str = "value") -> str:
    # YAML has other words for on and off.
    switch = {"yes": "on", "no": "off"}.get(fold(typed), typed)
    if alike := spelt_like(typed, choices) or spelt_like(switch, choices):
        return alike[0]
    raise MisspeltError(keys, f"unknown {noun} '{typed}'. {suggest(str(typed), choices)}")


class Spec(pydantic.BaseModel):
    """A section of a typed file. Keys and fixed choices match in any letter case.

    One value stands for a list of one, and an empty value for the default.
    """

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _match_spelling(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        matched: dict[str, Any] = {}
        given = set()
        for key, value in section.items():
            name = choose(key, list(cls.model_fields), [key], "key")
            if name in given:
                raise MisspeltError([key], f"'{name}' is given twice. Keep one.")
            given.add(name)
            if value is None or value == "":
                continue
            annotation = cls.model_fields[name].annotation
            if get_origin(annotation) is tuple and not isinstance(value, list | tuple):
                value = [value]
            choices = list(_choices(annotation))
            is_choice = choices and isinstance(value, str)
            matched[name] = choose(value, choices, [key]) if is_choice else value
        return matched


def _choices(annotation: Any) -> Iterator[str]:
    for option in (annotation, *get_args(annotation)):
        if get_origin(option) is Literal:
            yield from get_args(option)


def beside_file(path: Path, info: pydantic.ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        typed = folder / path.expanduser()
    except RuntimeError:
        raise ValueError(f"'{path}' names an unknown user's home. Write it out.") from None
    from_windows = Path(str(typed).replace("\\", "/"))
    return (typed if typed.exists() else from_windows).resolve()


RelativePath = Annotated[Path, pydantic.AfterValidator(beside_file)]
"""A path that is read relative to the file that names it."""

Model = TypeVar("Model", bound=pydantic.BaseModel)


def read_yaml(path: Path, model: type[Model]) -> Model:
    root, content = _load_yaml(path)
    if root is None or not isinstance(content, dict):
        remedy = f"Write `key: value` lines; the keys are {', '.join(model.model_fields)}."
        raise UserError("holds no settings", file=path, place="line 1", remedy=remedy)
    try:
        return model.model_validate(content, context={"folder": path.resolve().parent})
    except pydantic.ValidationError as error:
        raise _explain(error, path, root) from None


def _explain(error: pydantic.ValidationError, path: Path, root: yaml.Node) -> UserError:
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    keys = (*first["loc"], *(cause.keys if isinstance(cause, MisspeltError) else ()))
    if first["type"] == "missing":
        problem = f"'{keys[-1]}' is required. Add it."
    elif first["type"] in ("model_type", "dict_type"):
        problem = f"{str(first['input'])[:60]!r} does not fit. Write `key: value` settings here."
    elif first["type"] == "too_short":
        problem = "is empty. Add an entry."
    elif cause:
        problem = str(cause)
    else:
        expected = first["msg"].removeprefix("Input ").split(" or instance of")[0]
        problem = f"{str(first['input'])[:60]!r} does not fit: {expected}. Correct the value."
    dotted = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    place = f"line {_line_of(root, keys)}" + (f", {dotted.lstrip('.')}" if keys else "")
    return UserError(problem, file=path, place=place)


def _line_of(node: yaml.Node, keys: Keys) -> int:
    """The line of the deepest of `keys` that the file holds."""
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for name, child in node.value:
                if fold(name.value) == fold(key):
                    node, line = child, name.start_mark.line
                    break
    return int(line) + 1


class _Loader(yaml.SafeLoader):
    """Leaves all but null, true and false as text for the model to read: YAML would make 010
    eight, and the name `no` false."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [rule for rule in rules if (rule[0], first.lower()) != (f"{_TAG}bool", "n")]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
        if first in ("", *"~nN<tTfF")
    }


def _load_yaml(path: Path) -> tuple[yaml.Node | None, Any]:
    """The file's tree, which knows the lines, and its content, with no setting silently changed."""
    text = unicodedata.normalize("NFC", read_typed_text(path)).replace("\xa0", " ")
    text = _without_title(_FENCE.sub("", text))
    # Beside lines indented with spaces, how deep a tab stands cannot be told.
    if not re.search(r"^ +[^ #\n]", text, re.MULTILINE):
        text = re.sub(r"^\t+", lambda tabs: "    " * len(tabs[0]), text, flags=re.MULTILINE)
    try:
        root = yaml.compose(text, _Loader)
        if root is None:
            return None, None
        _tidy(root, path)
        return root, _Loader("").construct_document(root)
    except yaml.YAMLError as error:
        raise _not_yaml(error, text, path) from None
    except RecursionError:
        raise _too_deep(path, None) from None
    except ValueError as error:
        raise UserError(str(error), file=path, remedy="Remove the !! tag.") from None


def _without_title(text: str) -> str:
    """Blank a first line of plain words that stands apart. A broken setting does not."""
    return re.sub(r"\A\s*?\w[^:\n]* [^:\n]*(?=\n *\n\S)", lambda m: "\n" * m[0].count("\n"), text)


def _too_deep(path: Path, mark: Any) -> UserError:
    problem = f"nested more than {MAX_NESTING} deep"
    return UserError(
        problem, file=path, place=mark and f"line {mark.line + 1}", remedy="Flatten it."
    )


def _tidy(root: yaml.Node, path: Path) -> None:
    """Trim text and check keys. The walk follows aliases, which can loop or multiply."""
    pending = [(root, 0)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            raise _too_deep(path, node.start_mark)
        if isinstance(node, yaml.ScalarNode):
            is_quoted = node.value[:1] + node.value[-1:] in _CURLY_QUOTES
            node.value = (node.value[1:-1] if is_quoted else node.value).strip()
        elif isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]
        else:
            _check_keys(node, path)
            pending += [(child, depth + 1) for pair in node.value for child in pair]
    problem = f"holds more than {MAX_VALUES:,} values, counting each use of an alias"
    raise UserError(problem, file=path, remedy="Shorten it.")


def _check_keys(mapping: yaml.Node, path: Path) -> None:
    """YAML loaders keep the last of two equal keys, and read the key `no` as false."""
    seen = set()
    for key, _ in mapping.value:
        place = f"line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise UserError("a key must be a name", file=path, place=place, remedy="Quote it.")
        if key.value in seen:
            problem = f"'{key.value}' is given twice"
            raise UserError(problem, file=path, place=place, remedy="Keep one.")
        seen.add(key.value)
        if key.tag != f"{_TAG}merge":
            key.tag = f"{_TAG}str"


def _not_yaml(error: yaml.YAMLError, text: str, path: Path) -> UserError:
    if isinstance(error, yaml.reader.ReaderError):
        line = text.count("\n", 0, error.position) + 1
        problem = "holds a control character"
        return UserError(problem, file=path, place=f"line {line}", remedy="Delete it.")
    mark = getattr(error, "problem_mark", None)
    return UserError(
        f"not valid YAML ({getattr(error, 'problem', None) or error})",
        file=path,
        place=f"line {mark.line + 1}" if mark else "",
        remedy="Indent with spaces, start titles with #, and put text that holds : # * or \\ "
        "in single quotes.",
    )
