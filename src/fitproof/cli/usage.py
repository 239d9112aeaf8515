"""The parser's refusals, in either language."""

import re
from typing import Literal, get_args, get_origin

import cyclopts

from fitproof.display.language import joined, say
from fitproof.display.phrases import spaced

_WANTED = {int: "整数", float: "数值", bool: " true 或 false"}


def refusal_of(error: cyclopts.CycloptsError) -> str:
    english = str(error)
    if isinstance(error, cyclopts.UnusedCliTokensError):
        english = f"{english.rstrip('.')}. Put a formula, or a name with spaces, in quotes."
    meant = re.findall(r"Did you mean (.+?)\?", english)
    return say(english, _in_chinese(error) + "".join(f"是否想写 {each}？" for each in meant))


def _in_chinese(error: cyclopts.CycloptsError) -> str:
    name = error.argument.name if error.argument else ""
    match error:
        case cyclopts.UnusedCliTokensError(unused_tokens=[*extra]):
            return f"多余的参数：{joined(map(repr, extra))}。公式或含空格的名称请加引号。"
        case cyclopts.UnknownCommandError(unused_tokens=[command, *_]):
            return f"没有命令 {command!r}。用 --help 可查看所有命令。"
        case cyclopts.UnknownOptionError(token=token):
            return f"没有选项 {token.keyword or token.value}。"
        case cyclopts.MissingArgumentError():
            return f"{name} 后面缺少取值。" if error.keyword else f"缺少参数 {name}。"
        case cyclopts.exceptions.RepeatArgumentError(token=token):
            return f"{token.keyword} 只能指定一次。"
        case cyclopts.CoercionError(token=cyclopts.Token(value=value), target_type=kind):
            if get_origin(kind) is Literal:
                return f"{name} 必须是 {joined(get_args(kind))} 之一，不能是 {value!r}。"
            if kind in _WANTED:
                return f"{name} 必须是{_WANTED[kind]}，不能是 {value!r}。"
    return spaced(name or "命令", "的写法有误。用 --help 可查看用法。")
