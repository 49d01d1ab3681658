"""What secrets and personal data look like, as RE2 patterns.

RE2 has no lookahead, so an exception is a rule too: it puts `KEEP` into the harmless text, where no later rule matches.
"""

from typing import NamedTuple

KEEP = "\x01"


class Group(NamedTuple):
    hint: str
    """What every match of a rule contains, and ordinary lines do not. Python's `re` reads it too."""
    rules: tuple[str, ...]
    """Each keeps its first group and its second, and masks what lies between them."""
    exceptions: tuple[str, ...] = ()
    """Each gets `KEEP` between its two groups."""


# Terminal escapes, also as JSON, a shell or syslog spell them, and every control character but tab and line breaks.
_ESC = r"(?:\x1b|\\+(?:u001[bB]|x1[bB]|033)|#033)"
ESCAPES = (
    rf"(?:{_ESC}\[|\x9b)[0-?]*[ -/]*[@-~]|\\+e\[[0-9;]*m|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-9A-B]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)

_PASSWORD_WORD = r"(?:pass(?:word|wd|phrase)|pwd|[_.-]pass|[_.-]pw|requirepass|masterauth)"
_TOKEN_WORD = (
    r"(?:secret|token|credential|signature|sess(?:ion)?[_.-]?id|[_-]key|[_-]salt|(?-i:[a-z]Key)|"
    r"(?:api|access|secret|private|account|signing|encryption|licen[cs]e|master|auth|client|app)\.?key)"
)
# The rest of a name, as in DB_PASSWORD_PROD or tokenV2. It begins a new word, so "tokenizer" is no token.
_REST = r"s?(?:(?:[_.-]\w|\d|(?-i:[A-Z][a-z0-9]))[\w.-]*)?"
_PASSWORD = _PASSWORD_WORD + _REST
_TOKEN = rf"(?:{_TOKEN_WORD}{_REST}|[_.-]auth)"
NAME = rf"(?:{_PASSWORD}|{_TOKEN})"
"""A secret's name from its telling word on. Match it without regard to case."""
_ABOUT = (
    "name|file|path|dir|ref|url|uri|addr|address|host|port|endpoint|service|svc|server|count|size|length|limit|total"
    "|used|bytes|ttl|timeout|expiry|expires|at|in|seconds|ms|type|header|issuer|audience|algorithm|policy|enabled"
    "|required|namespace|prefix|error|status"
)
HARMLESS = (
    rf"(?:[_.-](?:{_ABOUT})|(?-i:[a-z0-9](?:{_ABOUT.title()}))|\.(?:go|py|java|js|ts|rb|rs|cs|php)"
    r"|(?:max|min|num|input|output|prompt|completion|total)[_.-]?tokens"
    r"|(?:cache|routing|partition|primary|foreign|sort|shard|idempotency|topology|group|label|object|public)[_.-]?key)"
)
"""The end of a name that tells of a secret, and does not hold one: TOKEN_TTL, secretName, cache_key."""
_BARE = r"""[^\s"'\\,;&]"""
_IS = r"""\\*["']?\s*(?:=>|:=|[:=])\s*"""
_QUOTABLE = rf"(?:{NAME}|\bpass|\bpw)"

_NAMED = Group(
    rf"""(?i:(?:{NAME}|\bpass|\bpw)(?:\\*["']?(?:\s*[:=>]|,?\s*\\*["']?value)|%3[ad]|%22|&quot;)|-[\w-]*{NAME}["',]* """
    r"""|-[\w-]*(?:password|token|secret|key)["'],|[?&](?:key|sig|code)=|%(?:3f|26)code%3d|\b(?:sid|session)="""
    r"|authorization|bearer |cookie|identified by|with password|password is)",
    (
        rf"""(?i)(authorization{_IS}\[?b?\\*["']?(?:bearer|basic|token|apikey|negotiate) +)"""
        r"""(?:\[redacted\]|[^\s"'\\,;\]]+)()""",
        rf"""(?i)(authorization{_IS}\[?\\*["']?){_BARE}{{16,}}()""",
        r"(?i)(\bbearer +)(?:[\w.~+/=-]{16,}|[a-z]+[0-9][\w.~+/=-]*)()",
        rf"""(?i)(cookie{_IS}\[?b?\\*["']?)[^\s"'=]+=[^\s"']*(?:; [^\s"']+)*()""",
        # A quoted value, also inside JSON that is itself quoted, or in a variable's `name` and `value`.
        rf"""(?i)({_QUOTABLE}["']?\s*(?:=>|:=|[:=])\s*\[?[bu]?")(?:[^"\\]|\\.)+("|$)""",
        rf"""(?i)({_QUOTABLE}{_IS}\[?\\+")[^"]*[^"\\](\\+"|$)""",
        rf"""(?i)({_QUOTABLE}{_IS}\[?[bu]?\\*')(?:[^'\\]|\\[^'])+(\\*'|$)""",
        rf"""(?i)(\bname{_IS}\\*["']?[\w.-]*{NAME}\\*["']?,?\s*\\*["']?value{_IS}\\*["']?)[^\s"'\\]+()""",
        rf"(?i)({_QUOTABLE}&quot;: ?&quot;).+?(&quot;|$)",
        rf"(?i)((?:{_QUOTABLE}|%(?:3f|26)code)(?:%3d|%22%3a(?:%20|\+)?%22))"
        r"""(?:[^\s"'\\&%]|%[013-9a-f][0-9a-f]|%2[013-57-9a-f])+()""",
        rf"(?i)({NAME}: [|>]-?\n\s+)\S+()",
        # A bare value. Bytes (b'...') and YAML's block markers are done by now.
        rf"""(?i)((?:{_PASSWORD}(?:=| = )|{_PASSWORD_WORD}(?:_\w+)?: *))"""
        r"""(?:[^\s"'\\bu|>\[]|[bu|>\[][^\s"'\\])[^\s"]*?((?:[,;&] ?[\w ]+=|[,;]?\s|\\*"|$))""",
        rf"""(?i)((?:{_PASSWORD}|\bpass)\\*["']: *)[0-9]+()""",
        rf"""(?i)((?:{_TOKEN}|\bpass|\bsid|\bsession|[?&](?:key|sig))=)(?:[^\s"'\\,;&bu\[]|[bu\[]{_BARE}){_BARE}*()""",
        rf"""(?i)([?&]code=){_BARE}{{4,}}()""",
        # After "token: " an error's next clause may follow, so a plain word, a host or a URL is not the value.
        rf"""(?i)({NAME}(?:: *| = ))(?:[\w+=-]*[0-9_]|[\w+=-]{{16}}|(?-i:[\w-]{{3,}}[A-Z]\w\w)){_BARE}*()""",
        rf"""(?i)((?:[\w-](?:secret|token)|_key|(?:secret|token|_key)_\w+|(?:api|access|secret|private)[.-]?key)"""
        rf"""(?:: *| = ))(?:[^\s"'\\,;&bu|>\[]|[bu|>\[]{_BARE}){_BARE}*()""",
        rf"""(?i)((?:^|[\s\[])--?[\w-]*{NAME} +)(?:"[^"]*"|'[^']*'|[^\s"'-]\S*)()""",
        rf"""(?i)(["']--?[\w-]*{NAME}["'], ?["'])[^"'-][^"']*()""",
        r"""(?i)((?:identified by|with password|password is) +')[^']+(')""",
        r"""(?i)(<[\w:]*(?:password|secret|token)>)[^<]+(</)""",
    ),
    (
        rf"""(?i)({HARMLESS})(\\*["']?(?:\s*[:=,]|\s|%3d))""",
        # A host and its port.
        r"""((?:^|[\s(\[=@"'])[a-z0-9]+[.-][a-z0-9.-]+|://[a-z0-9.-]+)(: ?\d{2,5}(?:$|[^\w+=~!%*.-]|\.(?:\s|$)))""",
    ),
)

_ADDRESSES = Group(
    r"://\S*@|@tcp\(|@unix\(|jdbc:oracle|%2[Ff]\S*%40|hooks\.slack|/api/webhooks",
    (
        # scheme://user:password@host, a token as the user, Go's user:password@tcp(host), Oracle's user/password@.
        r"""(://[^\s:/@"']*:)(?:[^\s/"']+|[0-9]*[^\s@"'0-9/][^\s@"']*)(@)""",
        r"""(://)[^\s:/@"']{20,}(@)""",
        r"""(\w:)[^\s"']+(@(?:tcp|unix)\()""",
        r"""(jdbc:oracle:\w+:\w+/)[^\s@]+(@)""",
        r"""(?i)(%3a%2f%2f[\w.-]*%3a)[^\s&"']+?(%40)""",
        r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+()",
    ),
)


class Flag(NamedTuple):
    """A short option that takes a password, in some programs."""

    programs: str
    attached: str
    """What stands before the secret in the same word."""
    separate: str | None = None
    """The word before the secret's."""
    user: str = ""
    """What stands before the secret in that next word."""


FLAGS = (
    Flag(r"(?:mysql|mariadb)[\w-]*", "-p"),
    Flag(r"(?:redis|valkey|keydb)-(?:cli|benchmark)", "-a", "-a"),
    Flag("curl", r"(?:-[a-zA-Z]*u|--user=)[^\s:]*:", "(?:-[a-zA-Z]*u|--user|--proxy-user)", r"[^\s:]*:"),
    Flag(r"(?:mongo(?:sh|dump|restore)?|sshpass|cqlsh|rabbitmqadmin|(?:docker|podman) login)", "-p", "-p"),
    Flag(r"(?:sqlcmd|mosquitto_[ps]ub)", "-P", "-P"),
    Flag(r"ldap(?:search|add|modify|whoami)", "-w", "-w"),
)
_GAP = r"""[ \t"',\\]+"""  # between the words of a shell's command, or of a list
_VALUE = r"""[^\s"'\\,][^\s"'\\]*"""


def _command_rules(flag: Flag) -> list[str]:
    before = rf"\b{flag.programs}(?:{_GAP}(?:[^|;\n]|\\\n)*?)?{_GAP}"
    options = [flag.attached, *([flag.separate + _GAP + flag.user] if flag.separate else [])]
    quoted = [rf"({before}(?:{flag.separate or flag.attached}) ?{q})[^{q},][^{q}]*({q})" for q in "'\""]
    return [*([] if flag.user else quoted), rf"""({before}(?:{"|".join(options)})["']?){_VALUE}()"""]


_COMMANDS = Group(
    rf"""\b(?:{"|".join(flag.programs for flag in FLAGS)})[ \t"'\\]""",
    tuple(rule for flag in FLAGS for rule in _command_rules(flag)),
)

KEY_BEGINS = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"
KEY_ENDS = r"-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"
_BASE64 = "[A-Za-z0-9+/]"
NEAR_A_KEY = Group("", (rf"(){_BASE64}{{40,}}={{0,2}}()",))
"""For the lines around a private key's first or last, when it was logged line by line."""
LAST_OF_A_KEY = Group(
    "",
    (
        rf"(){_BASE64}{{20,}}={{0,2}}()",
        rf"(){_BASE64}+={{1,2}}($|[\s\"'\\])",
        rf"""(^|[\s"'])(?:{_BASE64}{{4}})+((?:\\[rn]|[\s"'}}])*$)""",
    ),
)
_KEYS = Group(
    rf"PRIVATE KEY|(?:^|[\s\"']){_BASE64}{{64}}",
    (
        rf"({KEY_BEGINS})(?s:.+?)(-----END [A-Z0-9 ]*-----)",
        rf"({KEY_BEGINS}(?:\\+[rn]|\s)*)(?:{_BASE64}{{16,}}=*(?:\\+[rn]|\s)*)+()",
        rf"()(?:{_BASE64}{{16,}}=*(?:\\+[rn]|\s)+)+(?:{_BASE64}+=*(?:\\+[rn]|\s)+)?({KEY_ENDS})",
        # A full line of a key whose first and last were not read.
        rf"""(?m)(^|[\s"'])(?:{_BASE64}{{64}}|{_BASE64}{{70}})((?:\\[rn])*(?:["']|\s*$))""",
    ),
    (
        # A path, or a digest.
        r"""((?:^|[\s"'])[a-z0-9/]{32})([a-z0-9/]{32})""",
        r"""((?:^|[\s"'])[A-F0-9]{32})([A-F0-9]{32})""",
    ),
)

_SHAPES = Group(
    r"eyJ|AKIA|ASIA|AIza|gh[pousr]_|github_pat_|k_live_|k_test_|whsec_|npm_|hf_|glsa_|glpat-|xox.-|\bsk-|hvs\.|\bSG\.",
    (
        r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*()",
        r"()\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|(?:gh[pousr]|github_pat|[sr]k_live|[sr]k_test|whsec|npm|hf|glsa)"
        r"_\w{16,}|(?:glpat|xox[abeprs])-[\w-]{10,}|sk-(?:ant-|proj-)[\w-]{16,}|sk-\w{20,}|hvs\.[\w-]{20,}"
        r"|SG\.[\w-]{16,}\.[\w-]{16,})()",
    ),
)

_EMAIL = Group(
    r"\w(?:@|%40)[\w-]+\.[\w.-]*[A-Za-z]{2}",
    (r"()[\pL\d_.+-]+(?:@|%40)(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}\b()",),
    (
        # A user at a host, a cloud's service account, a systemd unit, an image file.
        r"(://[\w.-]*|\bgit)(@)",
        r"(\w)(@[\w.-]+(?::\d|\.(?:svc|local|internal|gserviceaccount\.com|service|png|jpg|svg)\b))",
        r"(\\[nrt]|\\u00[0-9a-fA-F]{2}|%[0-35-9][0-9A-Fa-f])([\w.+-]+(?:@|%40))",  # an escape is no part of the address
    ),
)

GROUPS = (_KEYS, _ADDRESSES, _COMMANDS, _NAMED, _SHAPES, _EMAIL)

CARD = r"\b(?:(?:2[2-7]|35|4\d|5[1-5]|6[0245])\d\d(?:[ -]?\d{4}){3}|3[04678]\d\d[ -]?\d{6}[ -]?\d{4,5})\b"
"""The prefixes and lengths of the large card networks. A match counts only if its check digit is right."""

HINT = "|".join([*(group.hint for group in GROUPS), CARD, ESCAPES])
