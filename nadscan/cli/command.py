"""The checks on every command's arguments that Typer does not make."""

from typing import Any

import typer
from typer.core import TyperCommand

_OUTPUT_OPTIONS = ("output", "summary", "flagged", "plots")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            is_repeated = option.name in _OUTPUT_OPTIONS and given.count(option) > 1
            if is_repeated and not ctx.resilient_parsing:
                ctx.fail(f"{option.opts[0]} can be given only once. Run again for a second file.")
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            if error.param and error.param in given:  # Typer would blame its environment variable.
                error.param_hint = f"'{error.param.opts[0]}'"
            raise
