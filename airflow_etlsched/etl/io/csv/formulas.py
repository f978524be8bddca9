"""Text that a spreadsheet would run: what starts like a formula and is not a plain number. Both patterns are RE2."""

FORMULA = r"^[=+\-@\t\r]"
NUMBER = r"^[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?$"
