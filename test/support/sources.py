"""Source files that are mostly data, comments or words."""

NOTICE = ["This file was made by a program.", "", "Do not edit it."]
SENTENCES = "One thing is said here.\n\nAnother thing is said here.\n\n" * 5


def commented(mark: str) -> str:
    return "".join(f"{mark} {line}".rstrip() + "\n" for line in NOTICE) + "\n"


SOURCES = {
    "perl table": commented("#") + "return <<'END';\nV40\n" + "1234\n" * 40 + "END\n",
    "perl hash": "+{\n   entry => <<'ENTRY',\n" + "0A01 ; AB # A SIGN\n" * 20 + "ENTRY\n};\n",
    "perl data": f"package Sayings;\n1;\n__DATA__\n{SENTENCES}",
    "shell": f"cat <<-EOF\n{SENTENCES}\tEOF\n",
    "python": commented("#"),
    "make": commented("#") + "include common.mk\n\nall install clean: stamp\n",
    "tcl": commented("#") + "image create photo logo -data {\n" + "AbCdEfGh\n" * 20 + "}\n",
    "m4": commented("dnl") + "AC_INIT\nAC_PROG_CC\nAC_OUTPUT\n",
    "lisp": commented(";;") + "(require 'thing)\n(provide 'other)\n",
    "vim": commented('"') + "runtime! syntax/c.vim\n",
    "fortran": "module sizes\nimplicit none\ncontains\nend module sizes\n",
    "sql": commented("--") + "DO LANGUAGE plpgsql\n$$\nBEGIN\nEND\n$$;\n",
    "latex": commented("%") + f"\\documentclass{{article}}\n\\title{{A}}\n{SENTENCES}",
    "html": f"<!DOCTYPE html>\n<p>\n{SENTENCES}",
    "json": "[\n" + "  true,\n" * 20 + "  null\n]\n",
}
