# How a sign is written in LaTeX.
signs:
  "#": \#
  "$": \$
  "%": \%
  "&": \&
  "_": \_
  "{": \{
  "}": \}
  # After a line break or a rule, a bracket or a star would be read as an argument.
  "[": "{[}"
  "]": "{]}"
  "*": "{*}"
  "\\": \textbackslash{}
  "~": \textasciitilde{}
  "^": \textasciicircum{}
  "<": \textless{}
  ">": \textgreater{}
  "|": \textbar{}
  "·": $\cdot$
  "κ": $\kappa$
  "∞": $\infty$
  "\u200b": \allowbreak{}
  "\u2212": $-$
  "\u2013": "--"
