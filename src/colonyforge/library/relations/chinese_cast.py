"""Find the people in a Chinese text, which has neither capitals nor spaces to mark a name."""

import re
from collections import Counter, defaultdict

from colonyforge.forges.split import HAN
from colonyforge.library.relations.mentions import (
    CHINESE_NARRATOR,
    Mention,
    Mentions,
    any_of,
    uses_of,
)
from colonyforge.library.relations.titles import is_pronoun
from colonyforge.library.summarize.people import People
from colonyforge.library.summarize.source import Source

SURNAME = (
    "(?:诸葛|司马|夏侯|公孙|太史|皇甫|欧阳|上官|慕容|令狐|东方|西门|南宫|尉迟|长孙|宇文|呼延|淳于|"
    "[赵钱孙李周吴郑王冯陈卫蒋沈韩杨朱秦尤许何吕施张孔曹严华金魏陶姜戚谢邹柏窦章苏潘葛范彭鲁韦马苗"
    "方俞任袁柳鲍史唐费廉岑薛雷贺倪汤滕殷罗毕郝邬安常乐于傅齐康伍余顾孟黄穆萧尹姚邵汪祁毛狄米臧伏"
    "戴宋茅庞熊纪舒屈项祝董梁杜阮蓝闵季贾路娄江童颜郭梅盛林刁钟徐邱骆高夏蔡田樊胡凌霍虞万柯管卢莫"
    "房裘丁邓单洪包左石崔吉龚程嵇邢裴陆翁荀甄封靳焦侯全班秋仲伊宁仇栾甘祖武符刘景詹龙叶黎白蒲赖卓"
    "蔺屠乔闻翟谭申牛温庄晏柴瞿阎连向古易廖耿满文寇聂辛阚简曾沙关查游糜蒯审沮逢典祢谯邴晁燕花岳肖])"
)
KIN = (
    "[长次幼少三四]子|[长次幼]女|[义养][子女父]|[族从宗堂胞][兄弟]|儿子|女儿|父亲|母亲|妻子|丈夫"
    "|哥哥|弟弟|姐姐|妹妹|叔父|叔叔|舅舅|侄儿|侄子|侄女|外甥|女婿|岳父|孙子|孙女|师父|师傅|老师|徒弟"
    "|表[哥弟姐妹]|爷爷|奶奶|外公|外婆|爸爸|妈妈|姑姑|[男女]朋友|前[妻夫]|同事|同学|邻居|上司|老板|秘书"
    "|班主任|助理|室友|继[父母]|未婚[夫妻]|儿媳|嫂子|姐夫|妹夫|外孙女?|堂[姐妹哥]"
    "|学生|朋友|丫鬟|丫头|女仆|仆人|老婆|部将|谋士|副将|[子女父母妻妾兄弟姊妹侄叔甥婿孙]"
)
_GRAMMAR = (
    "的了着是在和也便就都又而但他她我你们这那一不没有因所于虽如果只还可以自已似其后忽即况若说道看见"
    "到从对为却且今此何遂乃吾汝曰之与等来去问答笑叫听急引领令命遣请把被将军兵人家么呢吗很大众二两各"
    "皆亦必欲相同出入回上下中前里外无非未再正谓告哭叹怒惊喝骂奏谏拜呼使知得要想才已并及或死杀字名姓"
)
_ALSO_GRAMMAR = "于向连方常全闻顾逢满费"
_LETTER = rf"(?:(?![{_GRAMMAR}])[{HAN}Ａ-ＺA-Z])"
_GIVEN = (
    "[小伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀霞平刚桂英华文辉玉兰红建国志海晓雨婷琳鹏浩宇轩欣怡佳慧颖"
    "雪梅莉萍玲芬燕彬斌峰波宁俊凯亮健林龙飞鑫博泽晨阳涵萱琪瑶倩洁丹蕾薇璐媛珍珠凤春秋冬永德福祥瑞"
    "庆荣胜振忠义智民东伦远航毅睿哲豪嘉思梦诗雅淑惠琴云月莹晶娇菊莲翠香兴宏鸿松柏青楠彤悦婉昊铭]"
)
"""Characters that are usual in modern given names, and so show where one ends."""
_ADDRESS = (
    "太爷|老爷|太太|先生|太?夫人|小姐|姑娘|太后|皇后|大娘|姥姥|氏"
    "|[二三四五六七八九]?[嫂婶叔爷哥姐妈]"
)
_SPEAKS = r"(?:大?[笑怒喜惊哭叹叫喝骂问答奏谏忙便又]){0,2}(?:曰|说道|道|说)[：，:“]"
_OPENS = rf"(?<![{HAN}Ａ-ＺA-Z])"
_SPEAKER = re.compile(rf"{_OPENS}({_LETTER}{{2,4}}){_SPEAKS}")
_FAMILIAR = re.compile(rf"{SURNAME}(?:{_ADDRESS})|[阿小老][Ａ-ＺA-Z]|阿{_LETTER}")
_SURNAMED = re.compile(rf"(?=({SURNAME})({_LETTER})({_LETTER})?)")
_RELATIVE = re.compile(
    rf"(?:(?:(?<![{HAN}])|[的和与跟个位])(?=[{HAN}]{{2}})(?:{KIN})(?:，?名?叫)?|嫁给了?|娶了)"
    rf"(?![{_ALSO_GRAMMAR}])({SURNAME}{_GIVEN}{{1,2}}+)(?![地得])"
)
_HAS_KIN = re.compile(rf"{_OPENS}({_GIVEN}{{2}})的(?:{KIN})")
_BEFORE = re.compile(
    rf"(?:[令命遣唤召谓与同和对娶斩叫、]|娶了|嫁给了?|爱上了?|[是被给]|看见|[大部副上]将|太守|{KIN})$"
)
_AFTER = re.compile(
    rf"{_SPEAKS}|[之的](?:{KIN})|大[喜怒惊]|[引领][兵军]|出马|听了|[、等谓娶嫁]|[与和对]{SURNAME}|，?字"
    rf"|[是乃](?:{SURNAME}|我)|爱上|也[站走说是]|似乎"
)
_STYLE = rf"(?:表?字([{HAN}]{{2}})(?:，后改([{HAN}]{{2}}))?)(?![{HAN}])"
_INTRODUCED = re.compile(
    rf"姓([{HAN}]{{1,2}})，?[单双]?名([{HAN}]{{1,2}})(?:，?{_STYLE}|(?=[，。]))"
)
_STYLED = re.compile(rf"，?{_STYLE}")
_COMMON = re.compile(
    ".*[州郡县城山江河关门府庄寨营阵氏声色然夫]$|丞相|主公|先主|天子|左右|夫人|先生|太守|都督|百姓|近臣|群臣"
    "|文武|细作|诸侯|老者|童子|庄客|小校|曾经|曾是|许多|许久|方才|周围|高兴|连忙|向来|黄巾|马匹|马步|金银|江东|江南|常常"
    "|安静|文静|安宁|文雅|文明|康健|高雅|高超|温雅|金秋|黄海|余波|宁波|周[末日一二三四五六]|黄昏"
    "|.*[诗书表诏]|其略|分付|吩咐|马报|.?商议|.?钱粮|接口|冷|低头|点头|摇头|心|暗|慌忙|于是|母亲|父亲|诸.$|[魏吴蜀汉][主王侯国]"
)
_MY = re.compile(rf"我(?=的?(?:{KIN}))")
_I_AM = re.compile("我(?:名?叫|的名字[是叫])$")
_CRIES = ("阿呀", "阿哟", "阿弥")
_SHORT = 2000  # characters; in less, one sign of being a name is all that can be expected
_MODERN = 80  # characters for each 的; classical prose has far fewer
_LENGTHS = (2, 3, 4)  # of a name
_NEAR = 200  # characters within which a given name alone goes on about the same person


def find(source: Source) -> Mentions:
    text = source.passage
    frequent = {name for name in People(source).names if len(name) == 3 and _is_plausible(name)}
    names = _surnamed(text) | _familiar(text) | frequent
    # In 回顾张飞, 顾 is a surname only by accident.
    uses = uses_of(names, text)
    names = {name for name in names if 2 * uses[name] >= uses[name[1:]]}
    names |= {name for name in _speakers(text) if not {name[1:], name[:-1]} & names}
    names |= {found[1] + found[2] for found in _INTRODUCED.finditer(text)}
    names = _with_relatives(names, text)
    people = {name: name for name in sorted(names)} | _aliases(text, names)
    forms = any_of(people)
    mentions = [
        [Mention(*found.span(), found[0], people[found[0]]) for found in forms.finditer(one.text)]
        for one in source.sentences
    ]
    _add_narrator(source, mentions)
    return mentions


def _add_narrator(source: Source, mentions: Mentions) -> None:
    """The 我 of 我的父亲, outside speech and thought, under its own name if it gives one."""
    told = [
        (sentence.text, here)
        for sentence, here in zip(source.sentences, mentions, strict=True)
        if sentence.narration == sentence.text and not re.search("[：想]", sentence.text)
    ]
    names = (one.person for text, here in told for one in here if _I_AM.search(text[: one.start]))
    name = next(names, CHINESE_NARRATOR)
    for text, here in told:
        if here:
            here += [Mention(*found.span(), name, name) for found in _MY.finditer(text)]
            here.sort(key=lambda one: one.start)


def _is_plausible(name: str) -> bool:
    return bool(surname_of(name)) and not _COMMON.fullmatch(name)


def _with_relatives(names: set[str], text: str) -> set[str]:
    """A modern name straight after a kin word needs no other sign."""
    found = set(filter(_is_plausible, _RELATIVE.findall(text)))
    uses = uses_of(names | found, text)
    # 苏建 is only part of 苏建军 if it never stands without the 军.
    whole = names - {name[:-1] for name in found if uses[name[:-1]] == uses[name]}
    return whole | {name for name in found if name[:-1] not in whole}


def _familiar(text: str) -> set[str]:
    uses = Counter(_FAMILIAR.findall(text))
    return {name for name in uses if uses[name] >= _enough(text) and name not in _CRIES}


def _enough(text: str) -> int:
    return 1 if len(text) < _SHORT else 2


def _surnamed(text: str) -> set[str]:
    """A surname and one or two characters, found where only a person could stand."""
    uses: Counter[str] = Counter()
    signs: Counter[str] = Counter()
    is_modern = _MODERN * text.count("的") > len(text)
    for found in _SURNAMED.finditer(text):
        start, (surname, *given) = found.start(), found.groups("")
        if not (start and re.fullmatch(SURNAME, text[start - 1 : start + 1])):
            for name in {surname + given[0], surname + "".join(given)}:
                uses[name] += 1
                signs[name] += _signs(text, start, start + len(name), is_modern)
    names = {name for name in uses if signs[name] >= max(_enough(text), 0.15 * uses[name])}
    names = set(filter(_is_plausible, names))
    for name in sorted(names):
        if (shorter := name[:-1]) not in uses:
            continue
        if uses[name] >= 0.6 * uses[shorter] and signs[name] >= signs[shorter]:
            names.discard(shorter)
        elif shorter in names and (uses[name] < 5 or signs[name] < 0.3 * uses[name]):
            names.discard(name)
    return names


def _signs(text: str, start: int, end: int, is_modern: bool) -> int:
    """How many things around these characters say that they are a whole name."""
    following = text[end : end + _NEAR]
    goes_on = any(f"{mark}{text[end - 1]}曰" in following for mark in "。，”")
    if text[start] in _ALSO_GRAMMAR:
        return goes_on + bool(_SPEAKER.match(text, start))
    is_object = _BEFORE.search(text, max(0, start - 2), start) and not re.match(_LETTER, following)
    # In 女儿李静接了电话, a verb stands where the name might go on.
    if is_modern and re.match(f"[{HAN}]", following) and not re.match(_GIVEN, text[end - 1]):
        is_object = False
    return goes_on + bool(is_object) + bool(_AFTER.match(following))


def _speakers(text: str) -> set[str]:
    """Those who have no surname, and are known by their speaking."""
    speeches = Counter(_SPEAKER.findall(text))
    uses = uses_of(set(speeches), text)
    names = {
        name
        for name, count in speeches.items()
        if count >= max(2, len(text) // 100_000, uses[name] // 25)
        and not (_COMMON.fullmatch(name) or is_pronoun(name))
    }
    return {name for name in names if name[:-1] not in names}


def _aliases(text: str, names: set[str]) -> dict[str, str]:
    """Courtesy names, given names used alone, and a surname with 公."""
    claims: defaultdict[str, set[str]] = defaultdict(set)
    styled = [(found[1] + found[2], found.groups()[2:]) for found in _INTRODUCED.finditer(text)]
    for found in _STYLED.finditer(text):
        before = text[max(0, found.start() - _NEAR) : found.start()]
        bearers = list(names & {before[-size:] for size in _LENGTHS})
        if not bearers and re.search(rf"{_OPENS}.$", before):
            ends = [at + 1 for at, last in enumerate(before) if last == before[-1]]
            bearers = list(names & {before[:end][-size:] for end in ends for size in _LENGTHS})
        styled += [(name, found.groups()) for name in bearers if len(bearers) == 1]
    for name, styles in styled:
        for style in filter(None, styles):
            claims[style].add(name)
            claims[surname_of(name) + style].add(name)
    speeches = Counter(_SPEAKER.findall(text))
    with_kin = set(_HAS_KIN.findall(text))
    uses = uses_of({*names, *claims, *(name[-2:] for name in names)}, text)
    for name in names - set(claims):
        given = name.removeprefix(surname_of(name))
        if len(given) != 2 or given == name or re.fullmatch(_ADDRESS, given):
            continue
        if given in names or given in with_kin or (20 * speeches[given] >= uses[given] > 0):
            claims[given].add(name)

    for name in sorted(names):
        if name == surname_of(name) + "公" and uses[name] >= 20:
            claims[name] |= {
                one for one in names - set(claims) if one[0] == name[0] and one != name
            }
    fame = uses.copy()
    for alias, bearers_of in claims.items():
        fame.update(dict.fromkeys(bearers_of, uses[alias]))
    aliases = {}
    for alias, bearers_of in claims.items():
        ranked = sorted(bearers_of, key=lambda name: (-fame[name], name))
        others = [fame[name] - uses[alias] for name in ranked]
        if len(ranked) == 1 or (ranked and others[0] > 2 * others[1]):
            aliases[alias] = ranked[0]
    return {alias: name for alias, name in aliases.items() if name not in aliases}


def surname_of(name: str) -> str:
    found = re.match(SURNAME, name)
    return found[0] if found else ""
