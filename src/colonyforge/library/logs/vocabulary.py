"""How logs speak of security, as regular expressions that run in linear time.

`PROSE` rules see a line as lower-case words: `ConsoleLogin` and `auth_failed` are two words each.
The others see it in lower case, with its punctuation.
"""
# ruff: noqa: E501


def either(*choices: str) -> str:
    return f"(?:{'|'.join(choices)})"


def word(choices: str) -> str:
    return rf"\b(?:{choices})\b"


def near(first: str, second: str, apart: int = 4) -> str:
    """Two words, in either order, with a few others between them at most."""
    gap = rf" (?:[^ ]+ ){{0,{apart}}}"
    return word(f"(?:{first}){gap}(?:{second})|(?:{second}){gap}(?:{first})")


def _han(verbs: str, things: str) -> str:
    return rf"(?:{verbs})\p{{Han}}{{0,4}}(?:{things})"


SIGNING_IN = either(
    word(
        r"log(?:ged|ging)? ?[io]n|logins|sign(?:ed|ing)? ?[io]n|auth[n]?|authenticat\w+"
        r"|pass(?:word|wd|phrase|code)s?|credentials?|publickey|keyboard interactive"
        r"|mfa|otp|totp|2fa|pin|secret|sasl|preauth|session start"
    ),
    "登录|登陆|认证|密码|anmeldung|passwort|connexion|mot de passe",
)
REFUSED = either(
    word(
        r"fail\w*|invalid|incorrect|wrong|bad|denied|deny|reject\w*|refus\w+|mismatch\w*"
        r"|unsuccessful\w*|turned (?:away|down)|unauthori[sz]ed|forbidden|declined|blocked|locked|ko|nok"
        r"|(?:not|never) (?:be )?(?:match|accept|valid|recogni|allow|permit|authori|authent"
        r"|verif|correct|pass|succe|grant)\w*|could not|unable to|cannot"
    ),
    "失败|错误|拒绝|fehlgeschlagen|échec",
)
ACCEPTED = either(
    word(
        r"accepted|succe\w+|ok|granted|passed|verified|valid|validated|approved|allow(?:ed)?|permitted"
        r"|complete[d]?|established|authenticated|(?:logged|signed) ?[io]n"
    ),
    "成功|erfolgreich|réussie",
)
SESSION_BEGINS = either(
    near("session|tunnel|vpn", "established|started|opened|created|issued|granted", 2),
    word(
        "access (?:granted|allowed)|welcome|(?:connection|client|user) authori[sz]ed|login user|token (?:issued|granted)"
    ),
)
NOT_A_LOGIN = either(
    word(
        r"log(?:ged)? ?(?:out|off)|sign(?:ed)? ?out|session closed|disconnect\w*|cron\w*"
        r"|password (?:was )?(?:change|reset|update|expir)\w*|(?:change|reset) password"
        r"|systemd|pam unix \w+ (?:session|auth|account)|cred disp|user end"
    ),
    "退出|注销|登出|(?:修改|重置)密码|密码(?:修改|重置)",
)
# These lines hold the words of a login, and tell of something else.
OTHER_BUSINESS = word(
    r"recipient|password policy|(?:statement|query) (?:select|insert|update|delete)|packet hmac"
)
UNKNOWN_USER = word(
    r"(?:invalid|illegal|unknown|no such) (?:user|account)|user (?:unknown|not found)"
)
# Servers write these beside the line that tells of the attempt itself.
ECHO = r"pam_unix\(|pam \d+ more|\]: (?:invalid|illegal) user|userauth_request|\[preauth\]"

# These lines quote what a stranger sent, so nothing that they seem to say is believed.
NAME_TRIED = r"\]?: (?:failed \S+ for|(?:input_userauth_request: )?(?:invalid|illegal) user) "
STRANGER = either(NAME_TRIED, r"\[preauth\]|received disconnect from|bad protocol version")
OUTAGE = word(
    r"timed? ?out|connection (?:refused|reset)|upstream|unreachable|unavailable|connect(?:ion)? to"
)
LOGIN_EVENT = word(
    r"(?:event|action|type|name|op|operation) (?:user |auth )?(?:log ?[io]n|sign ?in)"
)

PROBING = "端口扫描|漏洞扫描|注入攻击|" + word(
    r"port ?scan\w*|scan detected|prob(?:e|es|ing) from|enumerat\w+|recon\w*ssance|nmap|masscan"
    r"|did not receive identification|bad protocol version|kex exchange identification"
    r"|banner exchange|unable to negotiate|break in attempt|sql injection|(?:path|directory) traversal"
)
TURNED_AWAY = either(
    REFUSED, word(r"drop\w*|block|malformed|not found|no such|does not exist|unknown|unexpected")
)

_POWER = (
    r"admin\w*|root|super ?(?:user|admin)|sudo(?:ers)?|wheel|owner|operators?|privileg\w+"
    r"|priv level|roles?|permissions?|rights|entitlements?|sysadmin|dba"
)
_GUARD = (
    r"audit\w*|logging|(?:event|security|system) logs?|(?:shell|bash|command) history|trail|firewall|antivirus|defender"
    r"|selinux|mfa|2fa|two factor|edr|detector|monitoring|protection|flow logs"
)
_KEY = r"(?:access|api|ssh|service account|deploy) ?(?:key|token)s?|login profile|key pair"

# The first rule that matches decides: (kind, pattern).
PROSE = (
    ("tampering", either(
        near(_GUARD, r"clear(?:ed)?|disabled?|stop(?:ped)?|deleted?|wiped?|deactivated?|turned off|purged?|truncated?", 2),
        _han("关闭|禁用|停用|清空|清除|删除", "审计|日志|防火墙|杀毒|双因素"),
    )),
    ("privilege", either(
        near(_POWER, r"add(?:ed)?|grant(?:ed|s)?|assign(?:ed)?|promoted?|elevated?|changed?|became|made|set|updated?|raised|upgraded?|given|now", 4),
        word(r"escalat\w+|elevat(?:ed|ion)|impersonat\w+|with superuser|grant all|(?:attach|put|set) (?:\w+ ){0,2}policy|add user to group"),
        near("group", "add(?:ed)?|joined|moved", 4), "提权|权限提升",
        _han("授予|赋予|设为|设置为|提升|添加|加入|修改|变更", "管理员|权限|角色"),
    )),
    ("persistence", either(
        near(rf"{_KEY}|scheduled task|cron job|(?:forwarding|inbox) rule|webhook", "created?|add(?:ed)?|new|issued?|minted|generated?|registered|installed", 2),
        word(r"(?:new|created?|added) (?:local |service |admin |iam )?(?:user|account)|(?:user|account) (?:created?|\w+ (?:was created|created (?:by|with)))|service (?:was )?installed|backdoor"),
        _han("创建|新建|新增|添加|生成", "账号|帐号|账户|用户|密钥|令牌|计划任务"), "后门",
    )),
    ("transfer", either(
        word(r"exfil\w*|(?:[a-z]+s )?export(?:ed|s)?|dump(?:ed)? (?:of|table|database|all)|(?:modify|share) (?:\w+ )?snapshot|put bucket (?:acl|policy)"),
        near("bulk|mass|all|entire|full|large|outbound|external", r"download\w*|upload\w*|transfer\w*|cop(?:y|ied)|sent|pulled|archive", 3), "导出|批量下载",
    )),
    ("secrets", word(r"get secret value|get password data|(?:read|dumped|accessed|listed) (?:\w+ )?(?:secrets?|credentials|vault)")),
)  # fmt: skip

# A kind that ends in ! is grave: worth telling even where nothing else is amiss.
COMMANDS = (
    ("execution!", either(
        r"/dev/tcp/|\b(?:nc|ncat|netcat)\b.{0,40} -[ec] |\bsocat\b.{0,80}exec:|\bbash -i\b|pty\.spawn",
        r"\b(?:curl|wget|base64)\b[^|]*\| *(?:sudo )?(?:ba|z)?sh\b|downloadstring|certutil.{0,20}urlcache",
        r"powershell.{0,60} -e(?:nc\w*)? |xmrig|stratum\+tcp|meterpreter|reverse shell|web ?shell|ransomware",
    )),
    ("secrets!", r"\b(?:cat|cp|less|more|tar|scp|head|tail|grep|base64)\b.{0,80}/etc/g?shadow|mimikatz|sekurlsa|ntds\.dit|ntdsutil.{0,60}\bifm\b|(?:dump|sekur).{0,40}lsass|lsass.{0,20}\.dmp|comsvcs.{0,20}(?:minidump|#24)|reg(?:\.exe)? save hklm"),
    ("tampering!", either(
        r"history -c|unset histfile|\b(?:rm|shred|truncate)\b.{0,40}(?:/var/log/(?:auth\.log|secure|wtmp|audit|syslog|\*)(?:[^.]|$)|bash_history)",
        r"wevtutil(?:\.exe)? cl|vssadmin.{0,20}delete|setenforce 0|auditctl -e ?0|audit_enabled=0|(?:stop|disable) auditd|(?:audit|security) log (?:was )?cleared|stoplogging|deletetrail",
    )),
    ("privilege!", r"chmod (?:[ua]?\+s|[46][0-7]{3}) |new user.{0,60}\buid=0\b|useradd.{0,60}-u ?0\b|nopasswd: ?all"),
    ("privilege", either(
        r"\b(?:usermod|gpasswd|visudo|pkexec|setcap|passwd root)\b|/etc/sudoers|net (?:local)?group.{0,60}/add",
        r"command[= ](?:\S*/)?(?:su|(?:ba|da|a|k|z)?sh)(?: -\w*| root)*\s*(?:$|\"|as root)|\bsudo (?:su|-i|-s)\b|\(to root\)|\bsu\b.{0,50}\b(?:for user|for|to) root\b",
    )),
    ("persistence", r"authorized_keys|\b(?:useradd|adduser|schtasks)\b|crontab(?: -e| /|\[\d+\].{0,40}replace)|(?:tee|cp|mv|>).{0,60}/etc/cron|rc\.local|systemctl enable|net user.{0,60}/add"),
    ("secrets", r"/etc/shadow|\.aws/credentials|\bid_rsa\b"),
    ("transfer", r"\b(?:scp|rsync|rclone|mysqldump|pg_dump\w*|mongodump)\b|\bcurl\b.{0,120}(?: -t | -f |--upload-file|--data-binary)|\btar -?c|\bcopy .{0,200} to program\b|\binto outfile\b|\bcopy \S+ (?:t?ftp|scp):"),
    ("tampering", r"iptables -f\b|ufw disable|(?:stop|disable) r?syslog|journalctl.{0,30}--vacuum-time=\d+[sm]\b|log_statement ?(?:=|to) ?'?none|audit_logging ?= ?off|\bno logging (?:enable|on)\b"),
    ("execution", r"(?:command|cmd|exe)=\"?/(?:tmp|dev/shm|var/tmp)/|chmod \+x /(?:tmp|dev/shm)|\b(?:wget|curl)\b.{0,30}https?://\d"),
)  # fmt: skip
ANY_COMMAND = r"(?:\bsudo\b|; user=).*\bcommand=|\bdoas\b.* ran command "

WINDOWS_EVENTS = {
    "failure": (4625, 4771, 18456),
    "login": (4624,),
    "miss": (5152, 5157),
    "command": (4672,),
    "privilege": (4704, 4728, 4732, 4756),
    "persistence": (4697, 4698, 4720, 7045),
    "tampering": (4719, 5001),
    "tampering!": (1102,),
}
# Each comes with a long explanation, full of words such as logon, privilege and elevation.
WINDOWS_ROUTINE = (4627, 4634, 4647, 4656, 4658, 4663, 4673, 4688, 4689, 4769, 5156)

LOGIN_PATH = r"^[^?]*(?:log[-_]?[io]n|sign[-_]?in|/auth\w*|/sessions?|/token|xmlrpc|security_check)(?:\.\w+|/)?(?:\?|$)"
SHELL_PATH = r"\.(?:php\d?|phtml|jspx?|aspx?|cgi)\?(?:.*&)?(?:(?:cmd|exec|command|c|x)=(?:id|ls|cat|wget|curl|nc|bash|sh|sudo|tar|pwd|echo|\w*dump)\b|\w+=(?:whoami|uname[ +]-|cat[ +]/)|cmd=[^&]*[ /+])|/(?:shell|c99|r57|wso|cmd)\.(?:php|jsp|aspx?)"
EXPLOIT = r"\.\./\.\.|/etc/passwd|['\d)][ +]*union[ +]+(?:all[ +]+)?select|'[ +]*(?:or|and)[ +]+['\d]|sleep\(\d|<script|\$\{jndi:|;[ +]*(?:wget|curl|cat|id)\b|information_schema"
SECRET_PATH = r"/\.(?:env|git/|svn/|aws/|ssh/|htpasswd)|\.(?:sql|bak)(?:\.gz)?$|wp-config|/id_rsa"
SCANNED_PATH = r"wp-(?:admin|login)|phpmyadmin|phpinfo|/cgi-bin/|/actuator|/manager/html|server-status|/admin\w*(?:\.php|/)?$|/backup|/config\.|xmlrpc|phpunit"
ASSET_PATH = r"\.(?:map|ico|png|jpe?g|gif|svg|webp|css|woff2?)(?:\?|$)"
SCANNER = word("sqlmap|nikto|nmap|masscan|zgrab|gobuster|dirbuster|nuclei|wpscan|ffuf")
CHANGING_PATHS = (
    ("privilege", r"\broles?\b|rolebinding|grant|promote|permission|privilege|elevate|impersonat|make.?admin|sudo"),
    ("persistence", r"upload|plugin|theme-editor|api.?keys?|ssh.?keys?|user-new|/admin/users?\b|/cronjobs|/daemonsets"),
)  # fmt: skip
SECRET_STORE_PATH = r"/secrets(?:\?|$)"
TRANSFER_PATH = r"export|dump|backup"

WORRYING = word(
    r"malware|virus|trojan|rootkit|exploit\w*|overflow|smashing|promiscuous|tamper\w*|intrusion"
    r"|suspicious|taint\w*|injection|compromis\w+|breach|spoof\w*|bypass\w*|attack\w*|beacon\w*"
)
