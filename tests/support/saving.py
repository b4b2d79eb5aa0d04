"""Ways in which Windows, spreadsheets and people save a text, alone and combined."""

import csv
import io
import re


def _lines(text):
    return text.split("\n")[:-1]


def _each(text, change):
    return "".join(change(line) + "\n" for line in _lines(text))


def _sheet(rows, separator, quoting=csv.QUOTE_MINIMAL, extra=0):
    """Save as a spreadsheet does: every row as wide as the widest."""
    width, out = max(map(len, rows)) + extra, io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows(
        row + [""] * (width - len(row)) if row != [""] else [""] * max(width, 2) for row in rows
    )
    return out.getvalue()


def _cells(text):
    return [[cell.strip('"') for cell in line.split("\t")] for line in _lines(text)]


def _one_column(text):
    return [[line] for line in _lines(text)]


def _words(text):
    return [line.split() or [""] for line in _lines(text)]


def _header(text, change):
    """Change the line that names the columns."""
    pattern = r"(?m)^#?(?:query|qseqid|id|uid|ecod_domain_id)\b.*\t.*"
    return re.sub(pattern, lambda match: change(match[0]), text, count=1)


# How the cells are written. One of these is done first.
ANY_CELLS = {
    "as it is": lambda text: text,
    "one quoted column": lambda text: (
        _sheet(_one_column(text), ",", csv.QUOTE_ALL)
        .replace('"",""\n', "\n")
        .replace('",""\n', '"\n')
    ),
    "one column and commas": lambda text: _sheet(_one_column(text), ",", extra=2),
    "one column and semicolons": lambda text: _sheet(_one_column(text), ";", extra=2),
    "trailing tabs": lambda text: _each(text, lambda line: line + "\t\t"),
    "trailing spaces": lambda text: _each(text, lambda line: line + "  "),
}
WORD_CELLS = {
    "words by commas": lambda text: _sheet(_words(text), ","),
    "words by semicolons": lambda text: _sheet(_words(text), ";"),
    "words by tabs": lambda text: _sheet(_words(text), "\t"),
    "quoted words": lambda text: _sheet(_words(text), ",", csv.QUOTE_ALL),
}
TABLE_CELLS = {
    "commas": lambda text: _sheet(_cells(text), ","),
    "semicolons": lambda text: _sheet(_cells(text), ";"),
    "quoted commas": lambda text: _sheet(_cells(text), ",", csv.QUOTE_ALL),
    "quoted tabs": lambda text: _sheet(_cells(text), "\t", csv.QUOTE_ALL),
    "trailing commas": lambda text: _sheet(_cells(text), ",", extra=2),
    "trailing semicolons": lambda text: _sheet(_cells(text), ";", extra=2),
    "upper-case header": lambda text: _header(text, str.upper),
    "title-case header": lambda text: _header(text, str.title),
}
SEQUENCE_CELLS = {
    "lower case": lambda text: _each(text, lambda line: line if line[:1] == ">" else line.lower()),
}
# How the lines are laid out, and then how they end. Any of these may follow, in this order.
LAYOUTS = {
    "indented": lambda text: _each(text, lambda line: "  " + line),
    "indented by a tab": lambda text: _each(text, lambda line: "\t" + line),
    "empty rows": lambda text: text.replace("\n", "\n\n"),
    "empty rows at the ends": lambda text: f"\n\n{text}\n\n",
    "title": lambda text: "Results of 3 May 2024, run 2\n" + text,
}
ENDINGS = {
    "no final newline": lambda text: text.rstrip("\n"),
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
}


def variants(text, cells, rng, mixed=20):
    """Yield the name and text of every single change, and of `mixed` random combinations."""
    changes = ANY_CELLS | cells | LAYOUTS | ENDINGS
    recipes = [[name] for name in changes]
    for _ in range(mixed):
        steps = (ANY_CELLS | cells, LAYOUTS, ENDINGS, ENDINGS)
        first, second, *ends = (rng.choice(list(step)) for step in steps)
        ends = [name for name in ENDINGS if name in ends and not (name == "cr" and "crlf" in ends)]
        recipes.append([first, second, *ends])
    for recipe in recipes:
        saved = text
        for name in recipe:
            saved = changes[name](saved)
        yield " + ".join(recipe), saved
