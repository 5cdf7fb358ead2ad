"""Find the indicators in lines of text: a plain list, a table, a hosts file or Zeek's intel."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.flow import Array, Mask
from nadscan.inputs.indicators.values import Values, parse_any, parse_plain
from nadscan.inputs.logs.fields.rows import Rows, matches

_SEPARATORS = "\t,;|"
_REMARK = r'^[\s"]*(?:#|// |!|; |\[Adblock)|^[\s,;|"=*-]*$'
# Each step has a fast pattern that says whether it is needed, a full pattern and a replacement.
_TIDYING = (
    (r"\s[#;]", r"\s(?:#|; ).*", ""),  # Comments.
    (r"^@@|#[@?]?#", r"^@@.*|^[\w.,~-]+#[@?]?#.*", ""),  # Adblock's exceptions and page rules.
    (r"\^\$", r"\^\$.*", ""),  # Its options.
    (r"\(msg:", r" *\(msg:.*", ""),  # The options of a Snort or Suricata rule.
    ("=/", r"^(?:address|server|local)=/(.*)/.*", r"\1"),  # dnsmasq's settings.
    (r"\d +(?:-|to) +\d", r"(\.\d+) +(?:-|to) +(\d+\.\d+\.)", r"\1-\2"),
    ("^[01:]", r"^(?:0\.0\.0\.0|127\.0\.0\.1|::1?)[\s,;]+", ""),  # A hosts file's addresses.
    (r"[\[\]({\\]", r"(?i) ?[\[({](?:\.|dot)[\])}] ?|\\\.|\[\.|\.\]", "."),
    (r"[\[(][:/]", r"[\[(](://|:|/)[\])]", r"\1"),
)
_DEFANGED = r"(?i)hxxp|[\[({](\.|dot)[\])}]"
_PUNCTUATION = ",;|\"'`<>()[]*\u2022\u00a0\u201c\u201d"
_BETWEEN_WORDS = rf"[\s{re.escape(_PUNCTUATION)}]"
_PATH = r'(://[^/\s,;|"]+/)[^\s"]*?([^\s"][,;|]\w+://|[^\s"](?:[\s"]|$))'
# A column with such a title holds indicators. The others may name a reference, or a victim.
TITLE = re.compile(
    r"(?i)(?!.*(type|ref|link|meta|report|comment|desc|victim|status|count|seen|date|[\W_]id$))"
    r"(?=[\w -]*$)(name$|.*(indicator|ioc|value|observable|url|domain|host|fqdn|address|cidr|c2"
    r"|(?<![a-z])ip))"
)
_TYPE_TITLE = re.compile(r"(?i)(.*(indicator|ioc)[\W_]?)?type$")
_OTHER_TYPE = re.compile(
    r"(?i)(?!.*(url|domain|c2))(\W*link|.*(file|hash|md5|sha\d|mail|mutex|regist|software|user|cert))"
)
_MAX_TITLE_WORDS, _MAX_IN_CELL = 3, 30
# A value with this prefix is not parsed, but is reported as unused.
NOTE = "(left out) "

Part = tuple[pa.Array, Array]  # Lines or values, and their numbers.


class Columns(NamedTuple):
    """What a table's header says about its rows."""

    line: int  # The header's index among the lines.
    separator: str
    values: list[int]
    conditions: dict[str, int]  # The columns "type" and "to_ids", if it has them.


def find_header(lines: pa.Array, numbers: Array) -> tuple[Columns | None, int]:
    """Return the columns and the header's line number, if those columns hold any indicator."""
    is_used = _parse_lines(lines, None)[0].is_used & ~matches(lines, _REMARK)
    columns = _find_columns(lines[: np.append(is_used, True).argmax()].to_pylist())
    if columns and is_used.any():
        is_filled = _parse_lines(lines.filter(is_used), columns._replace(conditions={}))[0].is_used
        columns = columns if is_filled.any() else None
    return columns, numbers[columns.line] if columns else 0


def parse_part(columns: Columns | None, skips_prose: bool, part: Part) -> tuple[list[Values], Part]:
    """Return the values in these lines, and the lines that have none."""
    texts, numbers = part
    texts = _with_whole_rows(texts, columns) if columns else texts
    is_unused = ~matches(texts, _REMARK)
    is_left_out = np.asarray(pc.starts_with(texts, NOTE))
    if skips_prose:
        is_left_out = is_left_out | _is_commentary(texts)
    rows = np.flatnonzero(is_unused & ~is_left_out)
    found = _parse_lines(texts.take(rows), columns)
    is_unused[rows] = ~found[0].is_used
    return found, (texts.filter(is_unused), numbers[is_unused])


def has_defanged_entry(part: Part) -> bool:
    """Whether any of these lines, other than a comment, has a form such as evil[.]example."""
    lines, _ = part
    return not matches(lines.filter(matches(lines, _DEFANGED)), _REMARK).all()


def _is_commentary(lines: pa.Array) -> Mask:
    """An advisory that defangs its indicators may mention harmless names within its sentences."""
    is_sentence = matches(lines, r"^\W*([A-Za-z,]+ +){3}.*\w\.\w\S*( +[a-z]+){2}")
    if not is_sentence.any():
        return is_sentence
    has_address_or_url = matches(lines, r"\d\.\d+\.\d+\.\d|:[\da-fA-F]*:|://")
    return is_sentence & ~matches(lines, _DEFANGED) & ~has_address_or_url


def _find_columns(lines: Sequence[str]) -> Columns | None:
    """Find a header in the lines above the first indicator. It may be a comment, as Zeek's is."""
    for index, line in reversed(list(enumerate(lines))):
        separator = max(_SEPARATORS, key=line.count)
        cells = re.sub(r"^\W*#fields\W|^\W*#", "", line).split(separator)
        titles = [cell.strip(' "').lower() for cell in cells]
        values = [n for n, title in enumerate(titles) if TITLE.match(title)]
        max_words = 1 if re.match(r"\W*#", line) else _MAX_TITLE_WORDS  # Most comments are prose.
        if values and titles[1:] and all(len(one.split()) <= max_words for one in titles):
            named = ["type" if _TYPE_TITLE.match(title) else title for title in titles]
            conditions = {one: named.index(one) for one in named if one in ("type", "to_ids")}
            return Columns(index, separator, values, conditions)
    return None


def is_other_type(kind: str) -> bool:
    """Whether a type is that of a file, a hash or the like. invoice.zip looks like a domain."""
    return bool(_OTHER_TYPE.match(kind))


def _with_whole_rows(lines: pa.Array, columns: Columns) -> pa.Array:
    """Join the lines of each row that has line breaks in a quoted cell. The others become empty."""
    odd = np.flatnonzero(np.asarray(pc.count_substring(lines, '"')) % 2)
    opens = matches(lines.take(odd), rf'(^|{re.escape(columns.separator)})"([^"]|"")*$')
    if not opens.any():
        return lines
    texts = lines.to_pylist()
    for first, last, is_open in zip(odd.tolist(), odd[1:].tolist(), opens, strict=False):
        if is_open and texts[first] and last - first < _MAX_IN_CELL:
            texts[first : last + 1] = [" ".join(texts[first : last + 1])] + [""] * (last - first)
    return pa.array(texts, pa.string())


def _parse_lines(lines: pa.Array, columns: Columns | None) -> list[Values]:
    """Try the fastest parser first. `is_used` of the first result marks all the used lines."""
    lines = _tidied(_in_columns(lines, columns) if columns and len(lines) else lines)
    found = [parse_plain(pc.ascii_lower(lines))]
    is_used, has_words = found[0].is_used, matches(lines, _BETWEEN_WORDS)
    is_whole = ~has_words | matches(lines, r'^\|\||^\w+://[^\s"/]+/[^\s",;|]*$')
    if len(rows := np.flatnonzero(~is_used & is_whole)):
        found.append(parse_any(lines.take(rows)))
        is_used[rows] = found[-1].is_used
    if len(rows := np.flatnonzero(~is_used & has_words)):
        words, owners = _words(lines.take(rows))
        is_wanted = matches(words, "[.:]") & ~_is_reference(words, owners)
        for parse in (parse_plain, parse_any):
            words, owners = words.filter(is_wanted), owners[is_wanted]
            found.append(parse(pc.ascii_lower(words)))
            is_used[rows[owners[found[-1].is_used]]], is_wanted = True, ~found[-1].is_used
    return found


def _words(lines: pa.Array) -> tuple[pa.Array, Array]:
    """Return the words and their lines' indices. URLs lose their paths, which may hold commas."""
    if matches(lines, "://").any():
        lines = pc.replace_substring_regex(lines, _PATH, r"\1\2")
    for separator in (one for one in _PUNCTUATION if matches(lines, re.escape(one)).any()):
        lines = pc.replace_substring(lines, separator, " ")
    lists = pc.ascii_split_whitespace(lines)
    return pc.list_flatten(lists), np.asarray(pc.list_parent_indices(lists))


def _is_reference(words: pa.Array, owners: Array) -> Mask:
    """Select the links after an indicator and its description. Those point to a report."""
    if not (is_link := matches(words, "^https?://")).any():
        return is_link
    is_used = parse_any(words).is_used
    is_text = ~is_used & (np.asarray(pc.binary_length(words)) > 0)

    def follows(marks: Mask) -> Mask:
        return np.asarray(np.maximum.accumulate(np.where(marks, owners, -1)) == owners)

    return is_link & follows(is_text & follows(is_used))


def _in_columns(lines: pa.Array, columns: Columns) -> pa.Array:
    """Keep only the columns of indicators, and only the rows of addresses, domains or URLs."""
    sep = re.escape(columns.separator)
    quoted = rf'(^|{sep}) *"((?:[^"{sep}]|"")*){sep}((?:[^"]|"")*")'
    # Replace the separators inside quoted cells by spaces. A cell with too many is cut short.
    for replacement in [r'\1"\2 \3'] * _MAX_IN_CELL + [r'\1"\2"']:
        if not matches(lines, quoted).any():
            break
        lines = pc.replace_substring_regex(lines, quoted, replacement)
    width = max([*columns.values, *columns.conditions.values()]) + 1
    padded = pc.binary_join_element_wise(lines, columns.separator * width, "")
    cells = pc.split_pattern(padded, columns.separator, max_splits=width)
    conditions = {name: pc.list_element(cells, n) for name, n in columns.conditions.items()}
    rows = Rows(conditions, {}, np.arange(len(lines)), are_tidy=True)
    is_other = rows.mapped("type", is_other_type) | rows.matches("to_ids", r"\W*(0|false)")
    values = (pc.ascii_trim(pc.list_element(cells, n), ' "') for n in columns.values)
    return pc.if_else(is_other, "", pc.binary_join_element_wise(*values, " "))


def _tidied(lines: pa.Array) -> pa.Array:
    lines = pc.ascii_trim(pc.replace_substring(lines, "[.]", "."), ' \t",;')
    for mark, pattern, replacement in _TIDYING:
        if matches(lines, mark).any():
            lines = pc.replace_substring_regex(lines, pattern, replacement)
    return pc.ascii_rtrim_whitespace(lines)
