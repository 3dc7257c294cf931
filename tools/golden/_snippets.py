"""Small templates that between them use all of the language that Burnish supports."""


def each(*expressions: str) -> list[str]:
    """Templates that print these comma-separated expressions as a list, which shows their types too."""
    return [f"{{{{ [{expression}] }}}}" for expression in expressions]


SNIPPETS = {
    "white_space": [
        "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
        "a \n {%- if true -%} \n b {{- 'c' -}} \u00a0 d {%- endif %}\n\n",
        "  {%+ if true +%}\nb\n  {# note #}\n  {#- note -#}  c{# note +#}\n{% endif %}",
        "a {% if true %} b {% endif %} {% if true %}c{% endif %}\n  {{ 'd' }}\n  {{+ 'e' }}",
        "a\r\n{% if true %}\r\nb\rc{{ 'd\r\ne' }}{% endif %}\r\n",
        "a\n  {% raw %}\n{{ b }} {% if %}\n  {% endraw %}\nc {%- raw -%} d {%- endraw -%} e",
        "{ a } }} %} #} {{ '}}' }}{{ {'a': {'b': 1}} }}{% set x = '%}' %}{{ x }}{",
    ],
    "literals": each(
        r"""'a\n\t\\\'' "b", '\x41\u00e9\U0001F642\101\d', "it's", 'both \' "', '\x7f\xa0\u2028'""",
        "1_000, 0x1F, 0o17, 0b11, 1e3, 1.5e-7, 1e16, 123456789012345.6, 0.0001, 0.00001, -0.0, 1 / 3, wide",
        "true, False, none, (), (1,), (1, 2,), [1,], {'a': 1, 2: none, 'a': 3,}, [[1, [2]]].0.1, missing",
    ),
    "operators": each(
        "7 // 2, -7 // 2, 7 % -3, -7 % 3, 7.5 // -2, -7.5 % 2, 6 / 3, 2 ** 10, 2 ** -1, 2 ** 3 ** 2, -2 ** 2, +3",
        "1 + 2 * 3 - 4, true + true, 'ab' * 2, 2 * [1], 'a' * -1, [1] + [2], (1,) + (2,), 1 ~ none ~ missing ~ 2 * 2",
        "'a' + 'b' + 'c' + 'd' + 'e' + 'f' + 'g' + 'h' + 'i' + 'j' + ' k ' | trim, -1 | abs, not 1 == 2",
        "1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == true, [1] == (1,), 'é' > 'z', [1, 2] < [1, 3], missing == other",
        "{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, 'b' in 'abc', 1 not in [1], 'a' in nested, 1 in missing, '' in ''",
        "0 or '' or 'x', 1 and [] and 2, 1 if none else 2 if 0 else 3, 1 if false",
    ),
    "access": each(
        "messages[1].content[7], messages[1].content[-1], messages[1].content | length, 'abc'[5], [1][-2], none.a",
        "'añb🙂c'[1:4], 'añb🙂c'[::-1], 'abcde'[-2:], 'abcde'[4:0:-2]",
        "[1, 2, 3][1:], (1, 2, 3)[::2], [1][5:], 'a'[:-9]",
        "nested.items is callable, nested['items'], nested.pop is defined, nested.a.é | length, {1: 2}[1]",
        "nested.get('z'), nested.get('z', 1), nested.keys() | list, {'a': 1}.values() | list, {'a': 1}.items() | list",
        "[1, 2, 1].count(1), [1, 2].index(2), nested.copy() == nested, nested | attr('b') is defined",
        "messages, tools, documents, add_generation_prompt, bos_token, eos_token, pad_token is defined",
    ),
    "statements": [
        "{% for x in [0, 1, 2] %}{% if x == 0 %}a{% elif x == 1 %}b{% else %}c{% endif %}{% endfor %}",
        "{% for x in 'abc' %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last] }}"
        "{{ [loop.length, loop.previtem, loop.nextitem, loop.cycle('x', 'y'), loop.depth] }}{% endfor %}",
        "{% for x in [1, 1, 2] if x %}{{ loop.changed(x) }}{% endfor %}{% for x in missing %}a{% else %}b{% endfor %}",
        "{% for x in range(9) if x is odd %}{{ x }}/{{ loop.length }}{{ ',' if not loop.last }}{% endfor %}",
        "{% set n = namespace(on=true) %}{% for x in [1, 2] if n.on %}{{ x }}{% set n.on = false %}{% endfor %}",
        "{% for x in range(5) %}{% if x == 1 %}{% continue %}{% elif x > 2 %}{% break %}{% endif %}{{ x }}{% endfor %}",
        "{% for x in [1] %}{% break %}{% else %}else{% endfor %}",
        "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% set p, q = 1, 2 %}{{ q, p }}",
        "{% for x in [1, [2, [3]]] recursive %}{{ loop(x) if x is iterable else (x, loop.depth0) }}{% endfor %}",
        "{% set t | upper | trim %} a{{ 1 }} {% endset %}[{{ t }}]{% filter replace('a', 'b') %}aa{% endfilter %}",
        "{% with a = 1, b = 2 %}{{ a + b }}{% endwith %}{{ a }}{% print 3 %}",
        "a{% generation %}{% set x = 1 %}b{% endgeneration %}{{ x }}",
    ],
    "scopes": [
        "{% set x = 0 %}{% for i in [1, 2] %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}{{ i }}",
        "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set messages = messages[1:] %}{{ messages | length }}",
        "{% for i in [1, 2] %}{% if loop.first %}{% set y = 1 %}{% endif %}{{ y is defined }}{% endfor %}",
        "{% for i in 'ab' %}{% for j in 'c' %}{{ loop.length }}{{ i }}{% endfor %}{{ loop.index }}{% endfor %}",
        "{% set n = namespace({'a': 1}, s='') %}{% for i in range(9) %}{% set n.s = n.s ~ i %}{% endfor %}"
        "{% set one = n.s + 'x' %}{% set two = n.s + 'y' %}{% set n.new = one + two %}{{ n }}",
        "{% macro m() %}{{ x }}{{ i }}{% endmacro %}{% set x = 1 %}{% for i in [2] %}{{ m() }}{% endfor %}",
    ],
    "macros": [
        "{% macro m(a, b=a + 1, c='c') %}{{ a, b, c }}{% endmacro %}{{ m(1) }}{{ m(1, c=3) }}{{ m(*[4], **{'b': 5}) }}",
        "{% macro m(a) %}{{ a is defined }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m() }}{{ m(1, 2, k=3) }}",
        "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(50) | length }}",
        "{% macro m(t) %}<{{ t }}>{{ caller(1) }}{% endmacro %}{% call(n) m('b') %}{{ n + 1 }}{% endcall %}",
    ],
    "filters": each(
        "missing | default('d'), '' | d('d', true), none | default('d'), 1.0 | string, missing | string, 5 | trim",
        "'ßa ǆ' | upper, 'İΑΣ ΣΑΣ' | lower, 'éA b' | capitalize, \"it's a-b (cD\" | title, 'xax' | trim('x')",
        "'a\\n\\nb\\n' | indent, 'a\\n\\nb' | indent('> ', true, true), 'a' | center(4), 'aaa' | replace('a', 1, 2)",
        "'42' | int, ' 4.7' | int, 'x' | int(9), 'ff' | int(base=16), -4.7 | int, '1e2' | float, none | float",
        "2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 25 | round(-1), 7 | round, -1.5 | abs",
        "'one two three four' | truncate(9, leeway=0), 'abcdefghijkl' | truncate(5, true, '~'), 'a b_c, d' | wordcount",
    )
    + ["{{ '<' | e }}{{ '<' | safe | e }}{{ '<' + '>' | safe + '\"' }}{{ '<' ~ '>' | safe }}{{ [1 | safe] }}"],
    "sequence_filters": each(
        "[1, 'a', none] | join, people | join(', ', attribute='name'), 'ab' | list, nested | first, 'ab' | last",
        "[] | first, [3, 1] | min, ['a', 'B'] | max, people | max(attribute='age'), people | sum('age')",
        "nested | count",
        "people | map(attribute='pet.kind', default='-') | list",
        "['a '] | map('replace', 'a', 'b') | map('trim') | list",
        "people | selectattr('age', 'eq', 30) | map(attribute='name') | list",
        "people | rejectattr('pet') | list | length",
        "[0, 1, 2] | select | list, [1, 2, 3] | reject('in', [2]) | list, none | select | list, missing | items | list",
        "['b', 'A', 'a'] | sort, [1, 2] | sort(true)",
        "people | sort(attribute='age,name') | map(attribute='name') | join",
        "{'b': 1, 'C': 0} | dictsort, {'b': 1, 'C': 0} | dictsort(true), {'b': 1, 'c': 0} | dictsort(by='value')",
        "['a', 'A', 'b'] | unique | list, 'añ' | reverse, [1, 2] | reverse | list, [1, 2, 3] | batch(2, 0) | list",
        "people | groupby('age') | map(attribute='grouper') | list, (people | groupby('age'))[0].list | length",
    )
    + ["{% set g = [1, 2, 3] | select %}{{ g | first, g | list, g | list, 'true' if g, g[0] }}"],
    "json": [
        "{{ nested | tojson }}{{ {1: (2,), none: 1e20, 2.5: wide, false: '<&>\\x7f'} | tojson }}",
        "{{ nested | tojson(indent=2) }}{{ [1] | tojson(indent=0) }}{{ [1] | tojson(indent='\\t') }}",
        "{{ nested | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}{{ 'é\\x7f' | tojson(2) }}",
        "{{ nested }}{{ ['nan' | float, '-inf' | float] | tojson }}",
    ],
    "tests": [
        "{% for v in [missing, none, true, 1, 1.5, 'a', [], {}, range(1), {}.keys(), namespace(), range] %}"
        "{% for t in ['defined', 'undefined', 'none', 'boolean', 'true', 'false', 'integer', 'float', 'number', "
        "'string', 'mapping', 'sequence', 'iterable', 'callable'] %}{{ [v] | select(t) | list | length }}{% endfor %} "
        "{% endfor %}",
        *each(
            "4 is even, 4 is not odd, 9 is divisibleby 3, 1 is sameas true, none is sameas(none), 'a1' is lower",
            "'A' is upper, 1 is in [1], 2 is ge 2, 2 is lt(2), 1 is ne 1, 'trim' is filter, 'nope' is test",
        ),
    ],
    "string_methods": each(
        "' a  b\\u00a0c '.split(), ' a b c '.split(none, 1), ' a b c '.rsplit(maxsplit=1), ''.split(), ''.split(',')",
        "'a,b,,c'.split(','), 'a,b,c'.split(',', 1), 'a,b,c'.rsplit(',', 1), 'a\\r\\nb\\u2028c\\n'.splitlines()",
        "'\\u3000a\\x1c'.strip(), 'éèaè'.lstrip('èé'), 'a\\n '.rstrip('\\n'), 'a'.strip(''), 'a\\nb'.splitlines(true)",
        "'abc'.startswith(('x', 'a')), 'abc'.endswith('b', 0, 2), 'ab'.removeprefix('a'), 'ab'.removesuffix('x')",
        "'éaéa'.find('a'), 'éaéa'.find('a', 2), 'éaéa'.rfind('é'), 'a'.find('b'), 'ab'.index('b'), 'aaa'.count('aa')",
        "'a=b=c'.partition('='), 'a=b=c'.rpartition('='), 'a'.rpartition('='), '-'.join('ab'), 'añ'.replace('', '-')",
        "\"it's ǆa1b\".title(), 'ßA'.capitalize(), 'é'.ljust(3, '.'), 'é'.rjust(2), 'ab'.center(5), '-1'.zfill(4)",
        "'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a½'.isalnum(), ' \\n'.isspace(), 'é'.isascii(), 'aB'.islower()",
    ),
    "formatting": each(
        "'%s %r %5.1f|%-3d|%03d %+d %x %e %%' % ('a', 'b', 2.25, 1, -2, 3.9, 255, 1234.5), '%s' % [1], '%.2s' % 'éèa'",
        "'%(a)s' % {'a': 1}, '%s-%s' | format(1, none), '%(k)4s' | format(k='v'), '%g' % 0.00001",
        "'{} {} {{}}'.format(1, 'a'), '{1}{0!r}'.format('a', 2), '{p[name]} {p.age}'.format(p=people[0])",
        "'{:>4}|{:*^5}|{:<3d}|{:06.2f}|{:,}|{:.0%}|{:b}|{:+}'.format('é', 'a', 1, -1.5, 1234567, 0.25, 5, 2.0)",
    ),
    "functions": [
        *each(
            "range(3) | list, range(5, 0, -2) | list, range(2, 1) | list, dict(a=1), dict([('b', 2)], c=3)",
            "strftime_now('%Y-%m-%d %%') | length, strftime_now is defined, strftime_now('')",
        ),
        "{% set comma = joiner() %}{% for x in 'abc' %}{{ comma() }}{{ x }}{% endfor %}",
        "{% if false %}{{ 1 | nope }}{% endif %}{{ 1 | nope if false }}",
    ],
    "failures": [
        *each(
            "missing.a", "missing[0]", "missing + 1", "missing()", "missing < 1", "missing | tojson", "missing | int"
        ),
        *each("'a' + 1", "'a' + none", "[1] + (1,)", "1 < 'a'", "1 / 0", "1 % 0", "1 in 'a'", "1 in none", "-'a'"),
        *each(
            "none | length",
            "[1] | select | length",
            "[1] | select | last",
            "[] | select | tojson",
            "'a' | items | list",
        ),
        *each("[].append(1)", "{}.update(a=1)", "'a'.split('')", "'a'.index('b')", "'-'.join([1])", "'a'[::0]"),
        *each("1 | nope", "1 is nope", "'a' | trim(1, 2)", "'%s' % (1, 2)", "'{}'.format()", "range(100001)"),
        *each("{[]: 1}", "1 +", "(1", "'a", "f(a=1, 2)", "1 ? 2", "raise_exception('no')", "nested[1:]"),
        "{% for x in none %}{% endfor %}",
        "{% for a, b in [[1]] %}{% endfor %}",
        "{% set nested.a = 1 %}",
        "{% set n = namespace() %}{% set n._a = 1 %}",
        "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
        "{% macro m(a) %}{% endmacro %}{{ m(b=1) }}",
        *("{% if true %}", "{% endif %}", "{% for x in [] %}{% endif %}", "{% break %}", "{% set true = 1 %}"),
        *("{% do 1 %}", "{% include 'other' %}", "{# open", "{% raw %} open", "{{ }}"),
    ],
}
