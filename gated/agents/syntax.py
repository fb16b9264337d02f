"""A static analysis of a shell call, which lists the commands that the call may run. Nothing is run or changed.

The reader follows `eval`, `source`, aliases and shell functions as far as their text can be known in advance.
"""

import os
import sys

from gated import launch
from gated.lean import TYPE_CHECKING, Any, Iterator, Value, replace, suppress

if TYPE_CHECKING:
    from tree_sitter import Node

END_OF_START_UP = '2>/dev/null)" # gated'
_MOST_FILE_BYTES = 1_000_000
_MOST_DEPTH = 12  # of aliases, functions and sourced files within each other
_PREFIXES = ("time", "noglob", "nocorrect")  # the word after one of these is still looked up as a function
_COMPOUND_STARTS = ("{", "for", "while", "until", "if", "case", "select", "repeat", "coproc", "foreach")
_LOOK_UPS = ("type", "hash", "whence", "where", "functions", "typeset", "declare")
_SEQUENCES = ("program", "subshell", "compound_statement", "list", "command_substitution", "process_substitution")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_WITHOUT_COMMANDS = ("word", "raw_string", "comment", "number", "simple_expansion", "heredoc_content", "variable_name")


class Context(Value):
    """Where a command stands in the process that runs it."""

    in_subshell: bool = False
    in_background: bool = False
    is_last: bool = True  # the shell process has nothing left to do after it, and could replace itself by `exec`
    traps_before: int = 0  # how many traps the reader had seen when this process began
    depth: int = 0


class Word(Value):
    text: str  # with each variable's likely value
    is_literal: bool = True


class Command(Value):
    words: list[Word]
    context: Context
    is_timed: bool  # it follows the keyword `time`
    is_first: bool  # nothing before it can have changed whether its program is found
    is_in_the_call: bool  # it stands in the call's own text, and not in a sourced file or the user's function
    has_a_new_path: bool  # the call has given it a PATH that leaves out the old one


def _extension(package: str) -> Any:
    """Loads a package's compiled module alone. The package's own imports would double the cost of `ls`."""
    machinery = sys.modules["_frozen_importlib_external"]  # the source of importlib.machinery
    folders = machinery.PathFinder.find_spec(package).submodule_search_locations
    spec = machinery.PathFinder.find_spec(f"{package}._binding", folders)
    module = spec.loader.create_module(spec)
    spec.loader.exec_module(module)
    return module


def _text(node: "Node") -> str:
    return os.fsdecode(node.text or b"")


def _unescaped(text: str, escapable: str = "") -> str:
    """A backslash quotes any character, or inside double quotes only those that are `escapable`."""
    if "\\" not in text:
        return text
    result, characters = [], iter(text)
    for character in characters:
        if character == "\\":
            character = next(characters, "")
            if character == "\n":
                continue
            if escapable and character not in escapable:
                result.append("\\")
        result.append(character)
    return "".join(result)


def _ends_of_joined_lines(root: "Node", source: bytes) -> Iterator[int]:
    """Yields where a line ends in the middle of what was parsed as one simple command."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.start_point[0] == node.end_point[0]:
            continue
        children = [each for each in node.children if each.type != "comment"]
        pending += children
        if node.type in ("command", "redirected_statement", "file_redirect"):
            for index, child in enumerate(children[1:]):
                end = children[index].end_byte
                if b"\n" in source[end : child.start_byte].replace(b"\\\n", b""):
                    yield end


class Reader:
    def __init__(self, aliases: str = "", functions: str = "", *, is_zsh: bool = False, has_a_trap: bool = False):
        """`aliases` and `functions` are what the shell's `alias` and `typeset -f` print."""
        self.commands: list[Command] = []  # without the calls of shell functions
        self.looked_up: set[str] = set()  # the words that are given to `command -v`, `type` and the like
        self.function_arguments: set[str] = set()
        self.looks_up_a_variable = False
        self.has_hidden_code = False  # it runs shell code whose text is not known, or was not understood
        self.has_errors = False
        tree_sitter = _extension("tree_sitter")
        self._parser = tree_sitter.Parser(tree_sitter.Language(_extension("tree_sitter_bash").language()))
        self._aliases, self._functions, self._is_zsh = f"\n{aliases}", f"\n{functions}", is_zsh
        self._defined: dict[str, Node] = {}
        self._variables = dict(os.environ)
        self._entered: set[tuple[str, bool]] = set()
        self._traps = int(has_a_trap)
        self._folder = self._sourced_folder = ""
        self._has_a_new_path = False
        self._is_first = self._is_own_text = True

    def read(self, text: str) -> "Reader":
        """Whatever comes before the start-up line has run already."""
        self._read(text.split(END_OF_START_UP, 1)[-1], Context())
        return self

    def _read(self, text: str, context: Context) -> None:
        if context.depth > _MOST_DEPTH:
            self.has_hidden_code = True
            return
        root = self._parse(text)
        self._visit(root, replace(context, depth=context.depth + 1))

    def _parse(self, text: str) -> "Node":
        source = os.fsencode(text)
        root: Node = self._parser.parse(source).root_node
        # After a pipeline of three stages, the parser may join the next line on. A semicolon parts them.
        while source.count(b"|") > 1 and (ends := sorted(_ends_of_joined_lines(root, source), reverse=True)):
            for end in ends:
                source = source[:end] + b";" + source[end:]
            root = self._parser.parse(source).root_node
            if root.has_error:
                break
        self.has_errors |= root.has_error and self._is_own_text
        self.has_hidden_code |= root.has_error
        return root

    def _in_new_process(self, context: Context, *, in_background: bool) -> Context:
        return Context(True, in_background, True, self._traps, context.depth)

    def _visit(self, node: "Node", context: Context) -> None:
        kind = node.type
        if kind == "function_definition":
            if (name := node.child_by_field_name("name")) and (body := node.child_by_field_name("body")):
                self._defined[_text(name)] = body
        elif kind == "pipeline":
            self._visit_pipeline(node, context)
        elif kind not in _WITHOUT_COMMANDS:
            if kind in _SUBSHELLS:
                context = self._in_new_process(context, in_background=context.in_background and context.is_last)
            self._visit_children(node, context)
            if kind == "command":
                self._visit_command(node, context)
            elif kind in ("variable_assignment", "for_statement"):
                self._note_values(node)
            elif kind == "declaration_command" and _text(node).split()[1:2] in (["-f"], ["-F"]):
                self._note_a_look_up([self._word(each) for each in node.named_children])

    def _visit_children(self, node: "Node", context: Context) -> None:
        children = [each for each in node.children if each.type != "comment"]
        last = self._last_statement(node, children)
        not_last = replace(context, is_last=False)
        for index, child in enumerate(children):
            if index + 1 < len(children) and children[index + 1].type == "&":
                self._visit(child, self._in_new_process(context, in_background=True))
            elif child.is_named:
                self._visit(child, context if child == last else not_last)

    @staticmethod
    def _last_statement(node: "Node", children: list["Node"]) -> "Node | None":
        """Returns the child whose end is the end of `node`, if there is one for certain."""
        if node.type == "redirected_statement":
            # In the syntax tree, the rest of the line is inside a here-document's redirection.
            has_more = any(each.type == "heredoc_redirect" for each in children)
            return None if has_more else node.child_by_field_name("body")
        named = [each for each in children if each.is_named]
        return named[-1] if named and node.type in _SEQUENCES else None

    def _visit_pipeline(self, node: "Node", context: Context) -> None:
        stages = [each for each in node.named_children if each.type != "comment"]
        in_background = context.in_background and context.is_last
        for stage in stages:
            own = self._in_new_process(context, in_background=in_background)
            if stage == stages[-1] and not in_background:  # a shell may run its last stage without a fork
                own = replace(own, is_last=False)
            self._visit(stage, own)

    def _note_values(self, node: "Node") -> None:
        values = [self._word(each).text for each in node.children_by_field_name("value")]
        name = node.child_by_field_name("name") or node.child_by_field_name("variable")
        if name and values:
            self._variables[_text(name)] = values[-1]
            self._is_first &= _text(name) not in ("PATH", "path")
        if node.parent and node.parent.type != "command":
            self._has_a_new_path |= _replaces_path(node)

    def _word(self, node: "Node") -> Word:
        kind, text = node.type, _text(node)
        if kind in ("word", "number", "variable_name"):
            return Word(os.path.expanduser(_unescaped(text)))
        if kind == "raw_string":
            return Word(text[1:-1])
        if kind in ("simple_expansion", "expansion"):
            return Word(self._variables.get(text.strip("${}"), ""), is_literal=False)
        if kind == "string":
            parts = self._parts_of_a_string(node)
        elif kind in ("concatenation", "command_name"):
            parts = [self._word(each) for each in node.children]
        else:
            return Word("", is_literal=False) if node.is_named else Word(text)
        return Word("".join(each.text for each in parts), all(each.is_literal for each in parts))

    def _parts_of_a_string(self, node: "Node") -> list[Word]:
        source, parts, start = node.text or b"", [], 1
        for child in node.named_children:
            if child.type != "string_content":
                parts.append(Word(_unescaped(os.fsdecode(source[start : child.start_byte - node.start_byte]), '$`"\\')))
                parts.append(self._word(child))
                start = child.end_byte - node.start_byte
        return [*parts, Word(_unescaped(os.fsdecode(source[start:-1]), '$`"\\'))]

    def _visit_command(self, node: "Node", context: Context) -> None:
        nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        is_timed = False
        while nodes and (_text(nodes[0]) in _PREFIXES or (is_timed and _is_an_option_or_assignment(_text(nodes[0])))):
            is_timed |= _text(nodes.pop(0)) == "time"
        if not nodes:
            return
        words = [self._word(each) for each in nodes]
        if words[0].text in _COMPOUND_STARTS:  # the parser reads a compound command after `time` as plain words
            self.has_errors = self.has_hidden_code = True
            if words[0].text in ("{", "coproc") and nodes[1:]:
                self._read(" ".join(map(_text, nodes[1:])), replace(context, is_last=False))
        if is_timed or self._traps > context.traps_before:
            context = replace(context, is_last=False)
        if (meaning := self._alias(_text(nodes[0]))) is not None:
            self._follow_alias(_text(nodes[0]), " ".join([meaning, *map(_text, nodes[1:])]), context, is_timed=is_timed)
        if self.is_a_function(words[0].text):
            self.function_arguments.update(each.text for each in words[1:])
            self._follow_function(words[0].text, context)
            self._is_first = False
            return
        is_first = self._is_first and not (self._folder and "/" in words[0].text)
        has_a_new_path = self._has_a_new_path or any(map(_replaces_path, node.children))
        self.commands.append(Command(words, context, is_timed, is_first, self._is_own_text, has_a_new_path))
        self._follow_builtin(words, context)
        self._is_first &= words[0].text in (":", "true", "echo", "eval") or self._is_a_plain_cd(words[0].text)

    def _is_a_plain_cd(self, name: str) -> bool:
        """zsh's hooks may change PATH with the folder, and PATH may have relative entries."""
        return name == "cd" and "chpwd" not in self._functions and all(map(os.path.isabs, launch.search_path()))

    def _follow_builtin(self, words: list[Word], context: Context) -> None:
        name, arguments = words[0].text, words[1:]
        has_option_v = any(each.text.startswith("-") and "v" in each.text.lower() for each in arguments[:2])
        # In bash, `which` is a program, and sees no functions.
        if name in _LOOK_UPS or (name == "command" and has_option_v) or (name == "which" and self._is_zsh):
            self._note_a_look_up(arguments)
        elif name in ("builtin", "command") and arguments:
            self._follow_builtin(arguments, context)
        elif name == "eval" and all(each.is_literal for each in arguments):
            self._read(" ".join(each.text for each in arguments), context)
        elif name == "eval":
            self.has_hidden_code = True
        elif name in (".", "source") and arguments:
            self._follow_source(self._path_of(arguments[0]), context)
        elif name in ("cd", "pushd") and arguments:
            self._folder = os.path.join(self._folder, arguments[-1].text)
            self._variables["PWD"] = os.path.abspath(self._folder)
        elif name == "trap" and arguments:
            self._traps += 1
            self._read(arguments[0].text, replace(context, is_last=False))

    def _note_a_look_up(self, words: list[Word]) -> None:
        self.looked_up.update(each.text for each in words)
        self.looks_up_a_variable |= not all(each.is_literal for each in words)

    def _path_of(self, word: Word) -> str:
        """A sourced file often names its neighbour by a path such as `$(dirname "$0")/lib.sh`."""
        path = os.path.join(self._folder, word.text)
        if word.is_literal or os.path.isfile(path):
            return path
        return os.path.join(self._sourced_folder, word.text.lstrip("/")) if self._sourced_folder else ""

    def _follow_source(self, path: str, context: Context) -> None:
        text = None
        if os.path.isfile(path) and os.path.getsize(path) < _MOST_FILE_BYTES:
            with suppress(OSError), open(path, "rb") as file:
                text = os.fsdecode(file.read())
        if text is None:
            self.has_hidden_code = True
            return
        was_own, self._is_own_text = self._is_own_text, False
        lines = [line for line in text.split("\n") if not line.endswith(END_OF_START_UP)]
        outer_folder, self._sourced_folder = self._sourced_folder, os.path.dirname(os.path.abspath(path))
        self._read("\n".join(lines), replace(context, is_last=False))
        self._is_own_text, self._sourced_folder = was_own, outer_folder

    def _alias(self, name: str) -> str | None:
        """An alias is not expanded inside itself."""
        start = f"\n{name}=" if self._is_zsh else f"\nalias {name}="
        if start not in self._aliases or (f"alias {name}", False) in self._entered:
            return None
        definition = self._parse("x=" + self._aliases.partition(start)[2]).named_children[0]
        return "".join(self._word(each).text for each in definition.children_by_field_name("value"))

    def _follow_alias(self, name: str, text: str, context: Context, *, is_timed: bool) -> None:
        self._entered.add(key := (f"alias {name}", False))
        was_own, self._is_own_text = self._is_own_text, False
        self._read(f"time {text}" if is_timed else text, context)
        self._is_own_text = was_own
        self._entered.remove(key)

    def is_a_function(self, name: str) -> bool:
        return name in self._defined or f"\n{name} () " in self._functions

    def _follow_function(self, name: str, context: Context) -> None:
        """Each function is read once for the shell itself, and once for subshells."""
        if (name, context.in_subshell) not in self._entered:
            self._entered.add((name, context.in_subshell))
            if name in self._defined:
                self._visit(self._defined[name], replace(context, is_last=False))
            else:
                was_own, self._is_own_text = self._is_own_text, False
                body = self._functions.partition(f"\n{name} () ")[2].partition("\n}")[0]
                self._read(body + "\n}", replace(context, is_last=False))
                self._is_own_text = was_own
        self._traps += 1  # it may set one, and is not read again


def _is_an_option_or_assignment(word: str) -> bool:
    return word.startswith("-") or ("=" in word and word.partition("=")[0].isidentifier())


def _replaces_path(node: "Node") -> bool:
    return node.type == "variable_assignment" and _text(node).startswith("PATH=") and _text(node).count("PATH") == 1
