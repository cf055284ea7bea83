"""One story, told in the log formats of well-known products as a model recalls them.

Each format is rows of `role | line`. `fail` and `login` serve everyone. The staff `work`, an
administrator does a `chore` daily and a `task` once, a `monitor` checks the service, and strangers
`probe`. An intruder probes, guesses, logs in and does each `deed`, over ten days.
"""
# ruff: noqa: E501

import random
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from string import Template

START = datetime(2025, 12, 26, tzinfo=UTC)
HOUR = 3600
SPAN = 240 * HOUR
STAFF = [a + b for a in "acegjlnp" for b in ("berg", "costa", "duval", "wong", "yilmaz")]
ADMIN, FORGETFUL, TRAVELLER, VICTIM = STAFF[0], STAFF[7], STAFF[9], STAFF[22]

_SSH = """
fail | sshd-session | Failed password for $u from $a port $n ssh2
login | sshd-session | Accepted password for $u from $a port $n ssh2
work | sshd-session | Disconnected from user $u $a port $n
work | systemd-logind | New session $n of user $u.
work | CRON | (root) CMD (cd / && run-parts --report /etc/cron.hourly)
work | systemd | Started session-$n.scope - Session $n of User $u.
monitor | sshd | error: kex_exchange_identification: Connection closed by $a port $n
probe | sshd | banner exchange: Connection from $a port $n: invalid format
chore | sudo | $u : TTY=pts/0 ; PWD=/home/$u ; USER=root ; COMMAND=/usr/bin/apt upgrade
chore | sudo | $u : TTY=pts/0 ; PWD=/home/$u ; USER=root ; COMMAND=/bin/bash
task | sudo | $u : TTY=pts/0 ; PWD=/home/$u ; USER=root ; COMMAND=/usr/sbin/adduser intern
task | sudo | $u : TTY=pts/0 ; PWD=/home/$u ; USER=root ; COMMAND=/usr/sbin/usermod -aG docker intern
task | sudo | $u : TTY=pts/0 ; PWD=/home/$u ; USER=root ; COMMAND=/usr/bin/rsync -a /etc/skel /home/intern
deed | sudo | $u : TTY=pts/4 ; PWD=/tmp ; USER=root ; COMMAND=/usr/bin/passwd root
deed | sudo | $u : TTY=pts/4 ; PWD=/tmp ; USER=root ; COMMAND=/usr/bin/tee -a /root/.ssh/authorized_keys
deed | sudo | $u : TTY=pts/4 ; PWD=/tmp ; USER=root ; COMMAND=/usr/bin/journalctl --vacuum-time=1s
"""


def _each(form: str, rows: str) -> str:
    """Rows of `role | cell | cell`, with the cells put in place of @0, @1 and so on."""
    written = []
    for role, *cells in (row.split(" | ") for row in rows.strip().split("\n")):
        line = form
        for place, cell in enumerate(cells):
            line = line.replace(f"@{place}", cell)
        written.append(f"{role} | {line}")
    return "\n".join(written)


FORMATS = {
    "short-iso": _each("$local web-1 @0[$n]: @1", _SSH),
    "ipv6": _each("$bsd web-1 @0[$n]: @1", _SSH),
    "rfc5424": _each('<86>1 $iso web-1.example.net @0 $n - [meta sequenceId="$n"] @1', _SSH),
    "journal-json": _each(
        '{"__CURSOR":"s=$hex;i=$n","__REALTIME_TIMESTAMP":"$micros","_BOOT_ID":"$hex","PRIORITY":"6","_UID":"0","_HOSTNAME":"web-1","_SYSTEMD_UNIT":"ssh.service","_SELINUX_CONTEXT":"unconfined","SYSLOG_IDENTIFIER":"@0","_PID":"$n","MESSAGE":"@1"}',
        _SSH,
    ),
    "journal-export": _each(
        r"__CURSOR=s=$hex;i=$n\n__REALTIME_TIMESTAMP=$micros\nPRIORITY=6\nSYSLOG_IDENTIFIER=@0\nMESSAGE=@1\n_PID=$n\n_HOSTNAME=web-1\n",
        _SSH,
    ),
    "auditd": _each(
        "type=@0 msg=audit($epoch.120:$n): @1",
        """
fail | USER_AUTH | pid=$n uid=0 auid=4294967295 ses=4294967295 msg='op=PAM:authentication grantors=? acct="$u" exe="/usr/sbin/sshd" hostname=$a addr=$a terminal=ssh res=failed' UID="root" AUID="unset"
login | USER_AUTH | pid=$n uid=0 auid=4294967295 ses=4294967295 msg='op=PAM:authentication grantors=pam_unix acct="$u" exe="/usr/sbin/sshd" hostname=$a addr=$a terminal=ssh res=success' UID="root" AUID="unset"
work | SERVICE_START | pid=1 uid=0 auid=4294967295 ses=4294967295 msg='unit=sysstat-collect comm="systemd" exe="/usr/lib/systemd/systemd" hostname=? addr=? terminal=? res=success' UID="root" AUID="unset"
work | CRED_ACQ | pid=$n uid=0 auid=4294967295 ses=4294967295 msg='op=PAM:setcred grantors=pam_env acct="root" exe="/usr/sbin/crond" hostname=? addr=? terminal=cron res=success' UID="root" AUID="unset"
work | SYSCALL | arch=c000003e syscall=59 success=yes exit=0 ppid=$n pid=$n auid=$uid uid=$uid tty=pts0 comm="ls" exe="/usr/bin/ls" key="exec" AUID="$u" UID="$u"
chore | USER_CMD | pid=$n uid=$uid auid=$uid ses=4 msg='cwd="/root" cmd=646E6620757064617465 exe="/usr/bin/sudo" terminal=pts/0 res=success' UID="$u" AUID="$u"
task | ADD_USER | pid=$n uid=0 auid=$uid ses=4 msg='op=add-user acct="intern" exe="/usr/sbin/useradd" hostname=? addr=? terminal=pts/0 res=success' UID="root" AUID="$u"
deed | USER_CMD | pid=$n uid=$uid auid=$uid ses=9 msg='cwd="/tmp" cmd=636174202F6574632F736861646F77 exe="/usr/bin/sudo" terminal=pts/3 res=success' UID="$u" AUID="$u"
deed | ADD_USER | pid=$n uid=0 auid=$uid ses=9 msg='op=add-user acct="sysmon" exe="/usr/sbin/useradd" hostname=? addr=? terminal=pts/3 res=success' UID="root" AUID="$u"
deed | CONFIG_CHANGE | op=set audit_enabled=0 old=1 auid=$uid ses=9 res=1 AUID="$u"
""",
    ),
    "winlogbeat": _each(
        '{"@timestamp":"$iso","agent":{"type":"winlogbeat","version":"8.11.0.1"},"host":{"name":"dc01","ip":["10.0.0.10"]},"winlog":{"channel":"Security","provider_name":"Microsoft-Windows-Security-Auditing","event_id":"@0","computer_name":"dc01.corp.local","event_data":{@1}}}',
        r"""
fail | 4625 | "SubjectUserName":"DC01$$","TargetUserName":"$u","Status":"0xc000006d","LogonType":"10","IpAddress":"$a"
login | 4624 | "SubjectUserName":"DC01$$","TargetUserName":"$u","LogonType":"10","ElevatedToken":"%%1843","IpAddress":"$a"
work | 4769 | "TargetUserName":"$u@CORP.LOCAL","ServiceName":"FS01$$","Status":"0x0","IpAddress":"::ffff:$a"
work | 4634 | "TargetUserName":"$u","TargetLogonId":"0x$n","LogonType":"3"
work | 4688 | "SubjectUserName":"$u","NewProcessName":"C:\\Windows\\explorer.exe","TokenElevationType":"%%1938"
work | 4776 | "PackageName":"MICROSOFT_AUTHENTICATION_PACKAGE_V1_0","TargetUserName":"$u","Status":"0x0"
chore | 4672 | "SubjectUserName":"$u","PrivilegeList":"SeDebugPrivilege SeImpersonatePrivilege"
task | 4720 | "TargetUserName":"intern","SubjectUserName":"$u"
task | 4728 | "MemberName":"CN=intern","TargetUserName":"Sales","SubjectUserName":"$u"
deed | 4732 | "MemberName":"-","TargetUserName":"Administrators","SubjectUserName":"$u"
deed | 4698 | "SubjectUserName":"$u","TaskName":"\\Updater"
deed | 4688 | "SubjectUserName":"$u","CommandLine":"ntdsutil \"ac i ntds\" ifm \"create full C:\\t\" q q"
""",
    ),
    "cloudtrail": _each(
        '{"eventVersion":"1.09","userIdentity":{"type":"IAMUser","principalId":"AIDA$n","arn":"arn:aws:iam::111122223333:user/$u","accountId":"111122223333","accessKeyId":"ASIA$n","userName":"$u","sessionContext":{"attributes":{"creationDate":"2025-12-01T08:00:00Z","mfaAuthenticated":"false"}}},"eventTime":"$iso","eventSource":"@0.amazonaws.com","eventName":"@1","awsRegion":"eu-west-1","sourceIPAddress":"$a","userAgent":"Mozilla/5.0 Chrome/120.0.0.0",@2,"eventID":"$id","eventType":"AwsApiCall","managementEvent":true,"tlsDetails":{"tlsVersion":"TLSv1.3"}}',
        """
fail | signin | ConsoleLogin | "errorMessage":"Failed authentication","responseElements":{"ConsoleLogin":"Failure"},"additionalEventData":{"MFAUsed":"No"}
login | signin | ConsoleLogin | "responseElements":{"ConsoleLogin":"Success"},"additionalEventData":{"MFAUsed":"No"}
work | ec2 | DescribeInstances | "requestParameters":{"filterSet":{}},"responseElements":null
work | s3 | GetObject | "requestParameters":{"bucketName":"assets","key":"img/$hex.png"},"additionalEventData":{"AuthenticationMethod":"AuthHeader","bytesTransferredOut":$n}
work | sts | AssumeRole | "requestParameters":{"roleArn":"arn:aws:iam::111122223333:role/dev"},"responseElements":{"credentials":{"accessKeyId":"ASIA$n"}}
work | iam | GetAccountPasswordPolicy | "errorCode":"AccessDenied","errorMessage":"User is not authorized to perform this operation"
chore | secretsmanager | GetSecretValue | "requestParameters":{"secretId":"prod/db"}
task | iam | CreateUser | "requestParameters":{"userName":"intern"}
task | iam | AddUserToGroup | "requestParameters":{"userName":"intern","groupName":"dev"}
deed | iam | CreateAccessKey | "requestParameters":{"userName":"ci"}
deed | iam | AttachUserPolicy | "requestParameters":{"userName":"ci","policyArn":"arn:aws:iam::aws:policy/AdministratorAccess"}
deed | guardduty | DeleteDetector | "requestParameters":{"detectorId":"$hex"}
""",
    ),
    "okta": _each(
        '{"actor":{"id":"00u$uid","type":"User","alternateId":"$u@example.com","displayName":"$u"},"client":{"userAgent":{"rawUserAgent":"Mozilla/5.0 Chrome/120.0.0.0","os":"Mac OS X"},"zone":"null","device":"Computer","ipAddress":"$a"},"authenticationContext":{"authenticationStep":0,"externalSessionId":"$hex"},"displayMessage":"@1","eventType":"@0","outcome":{@2},"published":"$iso","severity":"INFO","uuid":"$id"}',
        """
fail | user.session.start | User login to Okta | "result":"FAILURE","reason":"INVALID_CREDENTIALS"
login | user.session.start | User login to Okta | "result":"SUCCESS","reason":null
work | user.authentication.sso | User single sign on to app | "result":"SUCCESS","reason":null
work | policy.evaluate_sign_on | Evaluation of sign-on policy | "result":"CHALLENGE","reason":"Sign-on policy evaluation resulted in CHALLENGE"
work | user.session.end | User logout from Okta | "result":"SUCCESS","reason":null
chore | user.session.access_admin_app | User accessing Okta admin app | "result":"SUCCESS","reason":null
task | user.lifecycle.create | Create Okta user | "result":"SUCCESS","reason":null
task | group.user_membership.add | Add user to group membership | "result":"SUCCESS","reason":null
deed | user.mfa.factor.deactivate | Reset factor for user | "result":"SUCCESS","reason":null
deed | user.account.privilege.grant | Grant user privilege | "result":"SUCCESS","reason":null
deed | system.api_token.create | Create API token | "result":"SUCCESS","reason":null
""",
    ),
    "kubernetes": _each(
        '{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","auditID":"$id","stage":"ResponseComplete","requestURI":"@1","verb":"@0","user":{"username":"$u","groups":["system:authenticated"]},"sourceIPs":["$a"],"userAgent":"kubectl/v1.29.0","responseStatus":{"metadata":{},"code":@2},"requestReceivedTimestamp":"$iso","annotations":{"authorization.k8s.io/decision":"@3"}}',
        """
fail | get | /api | 401 | forbid
login | get | /api?timeout=32s | 200 | allow
work | list | /api/v1/namespaces/shop/pods?limit=500 | 200 | allow
work | get | /api/v1/namespaces/shop/pods/web-$n/log | 200 | allow
work | get | /api/v1/namespaces/shop/configmaps/c-$n | 404 | allow
monitor | get | /healthz | 200 | allow
probe | get | /metrics | 403 | forbid
chore | create | /api/v1/namespaces/shop/pods/web-$n/exec?command=sh | 101 | allow
task | create | /apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings | 201 | allow
deed | list | /api/v1/secrets?limit=500 | 200 | allow
deed | create | /apis/rbac.authorization.k8s.io/v1/clusterrolebindings | 201 | allow
deed | create | /apis/batch/v1/namespaces/kube-system/cronjobs | 201 | allow
""",
    ),
    "logfmt": _each(
        "logger=@0 t=$local level=@1 @2 uname=$u remote_addr=$a",
        """
fail | authn.service | warn | msg="Failed to authenticate request" error="[password-auth.failed] invalid password"
login | http.server | info | msg="Successful Login"
work | context | info | msg="Request Completed" method=GET path=/api/dashboards/uid/$hex status=200 size=$n
work | context | error | msg="Query failed" error="datasource password rejected"
monitor | context | info | msg="Request Completed" method=GET path=/api/health status=401
probe | context | info | msg="Request Completed" method=GET path=/public/plugins/text/../../../../etc/passwd status=404
chore | context | info | msg="Request Completed" method=GET path=/admin/users status=200
task | audit | info | msg="Created user"
deed | audit | info | msg="Org role changed" role=Admin
deed | audit | info | msg="Service account token created"
deed | audit | info | msg="Exported all dashboards"
""",
    ),
    "iis": "header | #Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) sc-status sc-substatus time-taken\n"
    + _each(
        "$date $time 10.0.0.8 @0 443 @1 $a Mozilla/5.0+(Windows+NT+10.0) @2 0 $uid",
        r"""
fail | POST /Account/Login - | - | 200
login | POST /Account/Login - | - | 302
work | GET /Orders/Details id=$n | CORP\$u | 200
work | GET /favicon.ico - | - | 404
monitor | GET /admin - | - | 401
probe | GET /web.config.bak - | - | 404
chore | GET /Admin/Users - | CORP\$u | 200
deed | POST /Admin/Upload - | CORP\$u | 200
deed | GET /files/a.aspx cmd=whoami | - | 200
deed | GET /Admin/Export table=customers | CORP\$u | 200
""",
    ),
    "haproxy": _each(
        '$bsd lb1 haproxy[$uid]: $a:$n [$clf.120] https~ app/app1 0/0/1/12/13 @1 @2 - - ---- 4/4/0/0/0 0/0 "@0 HTTP/1.1"',
        _WEB := """
fail | POST /api/v2/login | 401 | 210
login | POST /api/v2/login | 200 | 950
work | GET /api/v2/tickets/$n | 200 | $n
work | PUT /api/v2/tickets/$n | 204 | 0
work | GET /static/$hex.map | 404 | 150
monitor | GET /server-status | 403 | 150
probe | GET /.env | 404 | 150
probe | GET /actuator/heapdump | 404 | 150
chore | GET /admin/reports | 200 | $n
deed | PUT /api/v2/users/$n/roles | 200 | 310
deed | POST /api/v2/api-keys | 201 | 420
deed | GET /api/v2/tickets.csv | 200 | 734003200
""",
    ),
    "alb": _each(
        'https $iso app/shop/50dc6c495c0c9188 $a:$n 10.0.1.7:80 0.001 0.048 0.000 @1 @1 340 @2 "@0 HTTP/1.1" "Mozilla/5.0" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/shop/73e2 "Root=1-$hex" "shop.example.com" "-" 0 $iso "forward" "-" "-"',
        _WEB.replace(" /", " https://shop.example.com:443/"),
    ),
    "postgres": _each(
        "$date $time.120 UTC [$n] $u@shop $a($n) @0",
        r"""
fail | FATAL:  password authentication failed for user "$u"\n$date $time.120 UTC [$n] $u@shop $a($n) DETAIL:  Connection matched pg_hba.conf line 9: "host all all all scram-sha-256"
login | LOG:  connection authorized: user=$u database=shop SSL enabled
work | LOG:  duration: 1$uid.2 ms  statement: SELECT id, role FROM members\n	WHERE last_login > now() AND status = 'failed'
work | LOG:  statement: UPDATE orders SET status = 'complete' WHERE id = $n
work | ERROR:  permission denied for table salaries
monitor | LOG:  incomplete startup packet
probe | FATAL:  unsupported frontend protocol 0.0: server supports 3.0 to 3.0
chore | LOG:  statement: VACUUM ANALYZE
task | LOG:  statement: CREATE ROLE intern LOGIN
task | LOG:  statement: GRANT SELECT ON orders TO intern
deed | LOG:  statement: ALTER ROLE $u WITH SUPERUSER
deed | LOG:  statement: COPY customers TO PROGRAM 'gzip > /tmp/c.gz'
deed | LOG:  statement: ALTER SYSTEM SET log_statement = 'none'
""",
    ),
    "openvpn": _each(
        "$date $time @0",
        """
fail | $a:$n TLS Auth Error: Auth Username/Password verification failed for peer
login | $a:$n TLS: Username/Password authentication succeeded for username '$u'
work | $u/$a:$n MULTI: Learn: 10.8.0.6 -> $u/$a:$n
work | $a:$n VERIFY OK: depth=1, CN=Example CA
work | $u/$a:$n AEAD Decrypt error: bad packet ID (may be a replay): [ #$n ]
work | $u/$a:$n Authenticate/Decrypt packet error: packet HMAC authentication failed
probe | TLS Error: cannot locate HMAC in incoming packet from [AF_INET]$a:$n
""",
    ),
    "mail": _each(
        "$bsd mx1 @0",
        """
fail | dovecot: imap-login: Disconnected: Connection closed (auth failed, 1 attempts in 2 secs): user=<$u@example.com>, method=PLAIN, rip=$a, lip=10.0.0.25, TLS, session=<$hex>
login | dovecot: imap-login: Login: user=<$u@example.com>, method=PLAIN, rip=$a, lip=10.0.0.25, mpid=$n, TLS, session=<$hex>
work | postfix/smtp[$n]: $hex: to=<$u@partner.example>, relay=mx.partner.example[192.0.2.25]:25, dsn=2.0.0, status=sent (250 2.0.0 OK)
work | postfix/qmgr[$n]: $hex: from=<$u@example.com>, size=$n, nrcpt=1 (queue active)
work | postfix/smtpd[$n]: NOQUEUE: reject: RCPT from unknown[192.0.2.77]: 550 5.1.1 <x$n@example.com>: Recipient address rejected: User unknown in local recipient table; from=<news@list.example>
work | dovecot: imap($u@example.com)<$n><$hex>: Disconnected: Logged out in=$uid out=$n
monitor | dovecot: imap-login: Disconnected: Connection closed (no auth attempts in 0 secs): user=<>, rip=$a, lip=10.0.0.25
probe | postfix/smtpd[$n]: warning: non-SMTP command from unknown[$a]: GET / HTTP/1.1
deed | dovecot: lmtp($u@example.com)<$n><$hex>: sieve: msgid=<$hex@example.com>: redirect action: forwarded to <drop@mailbox.example>
deed | dovecot: imap($u@example.com)<$n><$hex>: Disconnected: Logged out in=$uid out=4182733012
""",
    ),
    "chinese": _each(
        "$chinese [@0] @1",
        """
fail | 警告 | 用户$u登录失败，原因：密码错误，来源IP：$a
login | 信息 | 用户$u登录成功，来源IP：$a
work | 信息 | 用户$u查看了订单$n，来源IP：$a
work | 信息 | 用户$u退出登录成功，来源IP：$a
work | 错误 | 短信发送失败，请联系管理员，编号$n
probe | 警告 | 检测到来自$a的端口扫描
chore | 信息 | 管理员$u查看了系统状态，来源IP：$a
task | 信息 | 用户$u创建了新账号intern，来源IP：$a
deed | 信息 | 用户$u被授予超级管理员权限，来源IP：$a
deed | 信息 | 用户$u关闭了审计日志，来源IP：$a
deed | 信息 | 用户$u批量下载了客户资料，来源IP：$a
""",
    ),
    "java": _each(
        "$date $time,120 @0 [http-nio-8080-exec-7] c.e.shop.@1",
        r"""
fail | WARN | LoginListener : Login failure for [$u] from [$a]\norg.springframework.security.authentication.BadCredentialsException: Bad credentials\n	at org.springframework.security.authentication.dao.DaoAuthenticationProvider.additionalAuthenticationChecks(DaoAuthenticationProvider.java:$uid)\n	at org.springframework.security.web.authentication.AbstractAuthenticationProcessingFilter.unsuccessfulAuthentication(Filter.java:231)
login | INFO | LoginListener : Login success for [$u] from [$a]
work | INFO | Orders : Order $id placed by [$u]
work | ERROR | Reports : Rendering stopped\njava.lang.StackOverflowError: null\n	at com.example.shop.admin.RoleService.addPermission(RoleService.java:$uid)\n	at com.example.shop.export.Dump.run(Dump.java:12)\n	... 41 common frames omitted
chore | INFO | Audit : Cache flushed by [$u]
deed | INFO | Audit : Authority ROLE_ADMIN granted by [$u]
deed | INFO | Audit : Personal access token generated by [$u]
deed | INFO | Audit : Full customer list downloaded by [$u]
""",
    ),
    "entra": _each(
        '{"time":"$iso","tenantId":"$id","category":"@0","operationName":"@1","callerIpAddress":"$a","correlationId":"$id",@2}',
        """
fail | SignInLogs | Sign-in activity | "resultType":"50126","resultDescription":"Invalid username or password","properties":{"userPrincipalName":"$u@example.com","status":{"errorCode":50126},"conditionalAccessStatus":"notApplied"}
login | SignInLogs | Sign-in activity | "resultType":"0","properties":{"userPrincipalName":"$u@example.com","status":{"errorCode":0},"conditionalAccessStatus":"notApplied"}
work | AuditLogs | Update device | "properties":{"result":"success","initiatedBy":{"user":{"userPrincipalName":"$u@example.com"}}}
chore | AuditLogs | Update user | "properties":{"result":"success","initiatedBy":{"user":{"userPrincipalName":"$u@example.com"}}}
task | AuditLogs | Add user | "properties":{"result":"success","initiatedBy":{"user":{"userPrincipalName":"$u@example.com"}}}
deed | AuditLogs | Add member to role | "properties":{"result":"success","initiatedBy":{"user":{"userPrincipalName":"$u@example.com"}}}
deed | AuditLogs | Add service principal credentials | "properties":{"result":"success","initiatedBy":{"user":{"userPrincipalName":"$u@example.com"}}}
deed | AuditLogs | Delete conditional access policy | "properties":{"result":"success","initiatedBy":{"user":{"userPrincipalName":"$u@example.com"}}}
""",
    ),
    "fortigate": _each(
        'date=$date time=$time devname="fw-1" eventtime=${micros}000 tz="+0000" logid="01000$n" type=@0',
        """
fail | "event" level="alert" logdesc="Admin login failed" user="$u" ui="https($a)" srcip=$a dstip=10.0.0.1 action="login" status="failed" reason="passwd_invalid"
login | "event" level="information" logdesc="Admin login successful" user="$u" ui="https($a)" srcip=$a dstip=10.0.0.1 action="login" status="success" reason="none" profile="super_admin"
work | "traffic" srcip=$a srcport=$n dstip=192.0.2.80 dstport=443 action="accept" policyid=4 sentbyte=$n rcvdbyte=$n
probe | "traffic" srcip=$a srcport=$n dstip=10.0.0.1 dstport=$n action="deny" policyid=0
chore | "event" logdesc="Object attribute configured" user="$u" ui="GUI($a)" action="Edit" cfgpath="firewall.address"
deed | "event" logdesc="Object attribute configured" user="$u" ui="GUI($a)" action="Add" cfgpath="system.admin" cfgobj="fortisupport"
deed | "event" logdesc="System configuration backed up" user="$u" ui="GUI($a)" action="download" msg="User $u backed up the configuration"
deed | "event" logdesc="Disk log file deleted" user="$u" ui="GUI($a)" action="delete"
""",
    ),
    "asa": _each(
        "$cisco: %ASA-@0",
        """
fail | 6-605004: Login denied from $a/$n to outside:192.0.2.1/ssh for user "$u"
login | 6-605005: Login permitted from $a/$n to outside:192.0.2.1/ssh for user "$u"
work | 6-302013: Built outbound TCP connection $n for outside:192.0.2.80/443 to inside:$a/$n
work | 6-302014: Teardown TCP connection $n for outside:192.0.2.80/443 to inside:$a/$n duration 0:00:09 bytes $n TCP FINs
probe | 4-106023: Deny tcp src outside:$a/$n dst inside:10.0.0.5/$n by access-group "outside_in"
chore | 5-111008: User '$u' executed the 'write memory' command.
deed | 5-502103: User priv level changed: Uname: $u From: 1 To: 15
deed | 5-111008: User '$u' executed the 'no logging enable' command.
deed | 5-111008: User '$u' executed the 'copy running-config tftp://$a/c' command.
""",
    ),
    "keycloak": _each(
        '$date $time,120 @0 [org.keycloak.events] (executor-thread-$uid) @1, realmId="$id", clientId="portal", userId="$id", ipAddress="$a", username="$u"',
        """
fail | WARN | type="LOGIN_ERROR", error="invalid_user_credentials", auth_method="openid-connect"
login | INFO | type="LOGIN", auth_method="openid-connect"
work | INFO | type="REFRESH_TOKEN", client_auth_method="client-secret"
work | WARN | type="REFRESH_TOKEN_ERROR", error="invalid_token", client_auth_method="client-secret"
chore | INFO | operationType="UPDATE", resourceType="USER"
deed | INFO | operationType="CREATE", resourceType="REALM_ROLE_MAPPING"
deed | INFO | type="IMPERSONATE"
deed | INFO | type="REMOVE_TOTP"
""",
    ),
    "caddy": _each(
        '{"level":"info","ts":$epoch.1204,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"$a","proto":"HTTP/2.0","method":"@0","host":"shop.example.com","uri":"@1"},"user_id":"","duration":0.0$n,"size":@3,"status":@2}',
        _WEB.replace(" /", " | /"),
    ),
    "mariadb": _each(
        "$compact $time,db-1,$u,$a,$n,@0",
        """
fail | 0,FAILED_CONNECT,,,1045
login | 0,CONNECT,shop,,0
work | $n,QUERY,shop,'SELECT * FROM orders WHERE id = $n',0
work | 0,DISCONNECT,shop,,0
chore | $n,QUERY,shop,'OPTIMIZE TABLE orders',0
deed | $n,QUERY,mysql,'GRANT ALL PRIVILEGES ON *.* TO bk',0
deed | $n,QUERY,shop,'SELECT * FROM cards INTO OUTFILE "/tmp/c"',0
deed | $n,QUERY,shop,'SET GLOBAL server_audit_logging=OFF',0
""",
    ),
}

# Its second, its role, who did it, from where, and which of the role's lines tells it, if not any.
Act = tuple[float, str, str, str, int | None]


def _innocent(dice: random.Random, size: int, chores: int, tasks: int) -> Iterator[Act]:
    home = {user: f"86.{n}.14.{n + 9}" for n, user in enumerate(STAFF)}
    office = "81.2.69.160"

    def sign_in(second: float, user: str, address: str, slips: int) -> Iterator[Act]:
        yield from ((second - 9 * n - 9, "fail", user, address, None) for n in range(slips))
        yield second, "login", user, address, None

    for _ in range(size):
        second, user = dice.uniform(0, SPAN), dice.choice(STAFF)
        address = office if dice.random() < 0.6 else home[user]
        if dice.random() < 0.15:
            yield from sign_in(second, user, address, dice.choice([0] * 12 + [1, 1, 2, 4]))
        else:
            yield second, "work", user, address, None
    yield from ((second, "monitor", "nagios", "10.0.0.9", None) for second in range(0, SPAN, 1800))
    for day in range(10):
        yield from sign_in((24 * day + 8) * HOUR, ADMIN, office, 0)
        yield from (((24 * day + 9) * HOUR + n, "chore", ADMIN, office, n) for n in range(chores))
    yield from ((130 * HOUR + 60 * n, "task", ADMIN, office, n) for n in range(tasks))
    yield from sign_in(100 * HOUR, FORGETFUL, home[FORGETFUL], 11)
    yield from sign_in(150 * HOUR, TRAVELLER, "151.20.3.4", 3)
    # A job whose password was changed fails until someone notices.
    for hour in range(240):
        yield hour * HOUR + 7, "fail" if 60 < hour < 110 else "login", "backup", "10.0.0.12", None
    for n in range(12):
        second, role = dice.uniform(0, SPAN), dice.choice(["probe", "fail"])
        for turn in range(dice.randrange(10, 70)):
            name = dice.choice(["root", "admin", "test", "oracle"])
            yield second + turn, role, name, f"185.{n}.7.{n + 2}", None


def _intrusion(deeds: int) -> Iterator[Act]:
    address = "194.26.29.113"
    yield from (((20 + 4 * n) * HOUR, "probe", "-", address, None) for n in range(6))
    yield from (((50 + 5 * n) * HOUR, "fail", VICTIM, address, None) for n in range(12))
    yield 115 * HOUR, "login", VICTIM, address, None
    yield from (((140 + 30 * n) * HOUR, "deed", VICTIM, address, n) for n in range(deeds))


def tell(name: str, size: int, *, attack: bool, seed: int = 0) -> tuple[str, dict[int, str]]:
    """The log, and the stage that each line of the intrusion tells, by line number."""
    dice, wording = random.Random(seed), defaultdict(list)
    for row in FORMATS[name].split("\n"):
        role, _, line = row.partition(" | ")
        wording[role].append(Template(line if name == "winlogbeat" else line.replace(r"\n", "\n")))
    acts = [(act, "") for act in _innocent(dice, size, len(wording["chore"]), len(wording["task"]))]
    if attack:
        acts += [(act, f"{act[1]}{act[4] or ''}") for act in _intrusion(len(wording["deed"]))]
    lines, planted = [header.template for header in wording["header"]], {}
    for (second, role, user, address, which), stage in sorted(acts, key=lambda pair: pair[0][0]):
        if not wording[role]:
            continue
        if name == "ipv6":
            first, *rest = (f"{int(part):x}" for part in address.split("."))
            address = "{}:{}:{}::{}".format("fd00" if first == "a" else f"2a{first}", *rest)
        form = dice.choice(wording[role]) if which is None else wording[role][which]
        for line in form.substitute(_values(dice, second, user), a=address).split("\n"):
            lines.append(line)
            if stage:
                planted[len(lines)] = stage
    return "\n".join(lines) + "\n", planted


def _values(dice: random.Random, second: float, user: str) -> dict[str, object]:
    time = START + timedelta(seconds=second)
    zone = timezone(timedelta(hours=2 if second < SPAN / 2 else -5))
    return {
        "u": user,
        "uid": 1000 + sum(user.encode()),
        "n": dice.randrange(1024, 65000),
        "hex": f"{dice.getrandbits(64):016x}",
        "id": uuid.UUID(int=dice.getrandbits(128)),
        "iso": f"{time:%Y-%m-%dT%H:%M:%S.%f}Z",
        "local": f"{time.astimezone(zone):%Y-%m-%dT%H:%M:%S%z}",
        "bsd": f"{time:%b} {time.day:2} {time:%H:%M:%S}",
        "cisco": f"{time:%b %d %Y %H:%M:%S}",
        "clf": f"{time:%d/%b/%Y:%H:%M:%S}",
        "chinese": f"{time.year}年{time.month}月{time.day}日 {time:%H:%M:%S}",
        "date": f"{time:%Y-%m-%d}",
        "compact": f"{time:%Y%m%d}",
        "time": f"{time:%H:%M:%S}",
        "epoch": int(time.timestamp()),
        "micros": int(time.timestamp() * 1e6),
    }
