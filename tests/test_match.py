"""`match` on hard short answers. The cases are model-labelled."""

from pathlib import Path

import pytest

from tests.support.data import read_rows
from tests.support.scoring import scored

# A question and its reference, then answers: + is right, - is wrong or unclear, ! is wrong and ? is unclear.
FIRST = r"""
猫は何匹いますか？ = 3
+ 猫は三匹います。
+ 全部で3匹の猫が、1つのソファに座っています。
+ 2匹ではなく3匹です。
+ 三匹
+ 一緒に寝ている猫が3匹います。
+ 白い猫が1匹、黒い猫が2匹で、合計3匹です。
+ おそらく3匹だと思います。
- 3匹ではありません。
- 2〜3匹です。
- 二、三匹います。
- 3匹以上います。
- 十三匹です。
- 三毛猫がいます。
- 猫は何匹いますか？
- 3匹、あるいは4匹です。

How many people are in the picture? = 4
+ There are four people.
? Four people are sitting at one table.
+ I count 4.
+ There aren't 5 people; there are 4.
+ One of them is hidden, but there are four.
+ Two men and two women, so 4 in total.
+ Let me count: 1, 2, 3, 4. The answer is 4.
- Fourteen.
- Twenty-four people.
- Three or four.
- Between 4 and 6 people.
- More than four.
- 4.5
- 1, 2, 3, 4, 5, 6, 7, 8

りんごはいくつありますか？ = 1
+ ひとつです。
+ 一つだけあります。
+ There is a single apple.
+ Just one.
- 一般的なりんごです。
- 唯一の果物はみかんです。
- The red one is on the left.
- No one can tell.

車は何台ありますか？ = 0
+ 車はありません。
+ ゼロです。
? There are no cars.
+ 一台もありません。
- 10台です。
- わかりません。
- 1台ではありません。

合計金額はいくらですか？ = 12,800円
+ 1万2800円です。
+ 一万二千八百円
+ ￥１２，８００（税込）
+ 12800 yen
+ 1.28万円です。
+ 2点で12,800円です。
+ 10000 + 2800 = 12800
- $12,800
- 128,000円です。
- 12,800円か12,000円です。

What does it weigh? = 1.5 kg
+ 1.5kg
+ It weighs 1500 g.
+ One point five kilograms.
+ 1.50キログラムです。
- 1.5 g
- 15 kg
- 1.5 lbs

気温は何度ですか？ = -5
+ マイナス5度です。
+ 氷点下5度
+ −5℃
+ It is minus five degrees.
- 5度です。
- -15度

2階にある店は何軒ですか？ = 2
+ 2階には2軒あります。
+ 2
- 2階には店があります。
- 2階には3軒あります。

Which floor is this? = 3
+ The third floor.
+ 3F
+ It's the 3rd floor.
- B3

制限速度は？ = 60km/h
+ 時速60キロです。
+ 60 kilometers per hour
+ 最高速度は60km/hです。
- 60 mph

車は何色ですか？ = 赤
+ 赤い車です。
+ 真っ赤です。
+ 車の色は赤で、背景は白です。
+ 青ではなくて、赤ですね。
+ たぶん赤かな。
? 白い家の前に赤い車があります。
- 赤くありません。
- 赤じゃないです。
- 赤か青です。
- 赤、青、黄色、緑です。
- 赤紫です。
- 赤ちゃんが乗っています。
- 車は青です。屋根が赤い家もあります。
- 赤以外の色です。
- 赤色ではないようです。

シャツは何色ですか？ = 黄色
+ 黄色いシャツです。
+ 黄です。
- 黄緑です。
- 黄色と青と赤です。

What colour is the bus? = green
+ The bus is green.
? It's a green bus on a grey road.
+ Not blue but green.
+ **Green**, with white stripes.
+ Dark green.
- The bus is yellow and the trees are green.
- It isn't green.
- Either green or blue.
- Red, green, blue.
- It is blue rather than green.
- Evergreen
- I don't think it is green.

この動物は何ですか？ = 猫|ねこ
+ ネコです。
+ 子猫が写っています。
+ 黒猫です。
+ 犬ではなく猫ですね。
+ これはねこちゃんです。
- 猫はいません。
- 犬か猫のどちらかです。
- 猫ではなく犬です。
- 犬、猫、うさぎ、鳥
- ネコザメです。

What fruit is this? = strawberry
+ These are strawberries.
+ A strawberry, not a raspberry.
- There is no strawberry here.
- It could be a raspberry or a strawberry.

これは何ですか？ = 車
+ 赤い車です。
- 自転車です。
- 電車です。
- 車椅子です。

ここはどこですか？ = 大阪府
+ 大阪です。
? 日本の大阪府大阪市です。
- 東大阪です。

What is he wearing? = T-shirt
+ A white t shirt.
- A sweatshirt.

Which is cheaper, the tea or the coffee? = tea
+ The tea is cheaper than the coffee.
+ Tea.
- The coffee is cheaper than the tea.
- Which is cheaper, the tea or the coffee?
- The tea or the coffee.

ドアは開いていますか？ = いいえ
+ いいえ、閉まっています。
+ ドアは開いていません。
+ 開いていないようです。
+ No, it's closed.
+ 違います。
- はい、開いています。
- ドアは開いています。
- 開いているかどうかわかりません。
- ドアは開いていますか？

Is there a dog in the picture? = yes
+ Yes, there is no doubt.
+ There is a dog in the picture.
+ There is.
+ The answer is yes.
+ はい
- No.
- There is no dog.
- Yes and no.
- I can't say whether there is a dog.
- Its eyes are closed.

何時に開店しますか？ = 10:30
+ 10時30分です。
+ 午前十時半に開店します。
? It opens at 10:30 a.m.
- 10時です。
- 11:30
- 10:30か11:00です。

When does it close? = 21:00
+ 9 pm
+ 午後9時です。
+ 21時
- 9 am

日付はいつですか？ = 2024年3月5日
+ 2024/03/05
+ March 5, 2024
+ 2024-3-5です。
+ 二〇二四年三月五日
- 2024年3月15日
- 2023年3月5日
- 2024年5月3日

今日は何曜日ですか？ = 月曜日
+ 月曜です。
- 日曜日です。
- 月曜日か火曜日です。

バスはどこから出ますか？ = 3番のりば
+ 三番のりばです。
- 13番のりばです。
"""

SECOND = r"""
飛行機は何機ですか？ = 2
+ 2機の飛行機が写っています。1機は白で、もう1機は黄色です。
+ 飛行機の数：2
+ 答え：\n\n2
+ 2機しかありません。
+ 2機だけです（2024年撮影）。
+ 2機です。2機です。2機です。2機です。2機
- 2機です。1機かもしれません。
- 2機ではないでしょう。
- 1機は見えますが、2機目は見えません。
- A320です。
- 二階建ての飛行機です。

How many red apples are there? = 3
+ There are 3 red apples and 2 green apples.
+ three (3)
+ Red apples: 3
+ $\boxed{3}$
+ There are three. One is on the left.
- There are 2 red apples and 3 green apples.
- There are 2 apples and 3 oranges.
- About a third of them.
- It's a 3D picture of apples.

What is the population? = 2,500,000
+ 2.5 million
+ Two million five hundred thousand people.
+ 250万人
+ 二百五十万人です。
- 2,500
- 25万人

割引率は？ = 30%
+ 3割引です。
+ 30パーセントオフ
+ ３０％ＯＦＦ
- 30円引きです。

何人いますか？ = 10
+ 十人です。
+ 10名います。
- 十分な人数がいます。
- 数十人います。

待ち時間は？ = 90分
+ 1時間30分です。
+ 1時間半
+ 1.5 hours
- 90秒

何年に建てられましたか？ = 1958年
+ 昭和33年（1958年）に完成しました。
+ 一九五八年です。
+ In 1958.
- 1985年

電話番号は？ = 03-1234-5678
+ 電話番号は03-1234-5678です。
+ ０３－１２３４－５６７８
+ 0312345678
- 03-1234-5679

部屋番号は？ = 007
+ 007号室です。
- 008

型番は？ = A-12
+ A12です。
+ 型番は「a-12」
- A-123

What does the sign say? = No parking
+ The sign says "NO PARKING".
+ It says no parking.
- Parking

看板には何と書いてありますか？ = 止まれ
+ 「止まれ」と書かれています。
+ 止まれの標識です。
- 止まるな

何県ですか？ = 京都
+ 京都府です。
+ 京都の清水寺です。
+ ここは京都ではないでしょうか。
+ 京都じゃないかな。
- 東京都内です。
- 京都ではなさそうです。
- 奈良や京都、大阪などが考えられます。
- 京都かどうかは分かりません。

Where is this? = York
? York, England.
+ This is York's old town.
- Yorkshire

What animal is it? = dog
+ It's a dog, isn't it?
+ Not a cat. A dog.
+ A dog with no collar.
+ Dogs.
? It is not only a dog but a very large one.
- A hotdog.
- Neither a cat nor a dog.
- It doesn't look like a dog.
- cat, dog, bird, horse

Which side is the cup on? = right
+ On the right.
+ The cup is on the right side, and the plate is on the left.
- That's right, it is on the left.
- Left or right.
- Bright

どちらを向いていますか？ = 左
+ 左向きです。
+ 左側を向いています。
- 左右を向いています。
- 右です。左ではありません。

どんな形ですか？ = 三角形
+ 三角です。
+ 正三角形です。
- 四角形です。

天気は？ = 晴れ
+ 晴れています。
+ 天気は晴れです。
- 晴れていません。

何の料理ですか？ = カレー
+ カレーライスではなく、ただのカレーです。
+ かれーです。
- カレンダーです。

これは何の店ですか？ = パン
+ パン屋です。
- パンダです。
- ジャパン

これは何ですか？ = コンピューター
+ コンピュータです。

Is the light on? = No
+ No, it is off.
+ The light is not on.
+ Nope
+ no it isn't
- Yes, no problem.
- The light is on.
- No idea.
- Not sure.

これは猫ですか？ = はい
+ そうです。
+ ええ、猫です。
+ 猫です。
+ そう、猫です。
+ はい、犬ではありません。
- 猫ではありません。
- これは犬です。
- 猫はいません。
- 箱にはいっています。

What time is it? = 3:00
+ It's three o'clock.
+ 3時ちょうどです。
+ 15:00
- 3:30
- 3時間です。

賞味期限は？ = 12月1日
+ 2025年12月1日です。
+ December 1st
+ 12/1
- 12月11日
- 2月1日

何月ですか？ = 1月
+ 一月です。
- 1日です。

How many cats? = 3
+ 3. The cats are asleep.
- 1. A cat\n2. A dog\n3. A bird

Which gate? = A
+ Gate A.
- It is a gate marked B.

What is he holding? = can
+ Two cans.
- Two canes.
+ What is he holding there? A can.
- What is in the can?

傘は何色ですか？ = 紫
+ 何色かというと、紫です。
- 紫色の傘は何色ですか？
"""


CONCLUSIONS = r"""
店の数が最も多い都市はどこですか？ = 福岡
+ 札幌は12店、福岡は30店です。答えは福岡です。
+ 札幌は12店です。\n**福岡**
! 福岡は12店、札幌は30店です。答えは札幌です。
? 福岡の次に多いのは札幌です。
? 福岡に似ていますが、別の都市です。
? Fukuoka

How many boxes are on the shelf? = 7
+ The top has 3 and the bottom has 4.\n\boxed{7}
+ <answer>7</answer>
+ It looks like 6, but there are 7.
+ 3 + 4 = 7
! 7 - 2 = 5
! Answer: 7\nLooking again, one is a shadow.\n**6**
! There are 4 or 5.
? 3 on the top and 4 on the bottom.
? There are 7 on the top and 7 on the bottom.
? There are 7 bottles.
? 7, but I cannot be sure.
? At first glance 7, on closer look 8.

容量は？ = 64 GB
+ 64GBです。
+ 64 gigabytes
! 64 MB
? 64 Gbit

開店は何時ですか？ = 9:00
+ 午前9時です。
! 21:00
? 午後9時です。

始発は何時ですか？ = 5:30
+ 午前5時半です。
! 17:30
? 午後5時30分です。

閉店は何時ですか？ = 02:00
+ 午前2時です。
! 午後2時です。

いつ発行されましたか？ = 平成31年4月1日
+ 2019/4/1
+ 01.04.2019
! 令和元年5月1日です。

身長は？ = 1.65m
+ 1m65cmです。
! 1m56cmです。

へこみはありますか？ = なし
+ へこみはありません。
+ いいえ。
+ へこみは確認できません。
! あります。
? 汚れはありません。
? へこみがないとは言えません。
? 大きなへこみはありませんが、小さなものがあります。

What is the brand? = Sony
+ Based on the logo, it is Sony.
! Canon.
? ソニー
? It's a Canon, a competitor of Sony.
? It resembles a Sony.
? Is it Sony?
? Sony is one possibility.

What animal is it? = lion
+ A young lion.
? A sea lion.

割引率は？ = 25%
? 0.25
? 4分の1
! 30%

When? = 5-Mar-26
+ March 5, 2026

いつですか？ = 2026年3月
? 2026/03
! 2026/04

JANコードは？ = 4901234567894
+ 4 901234 567894
! 4901234567895

紅茶とコーヒー、どちらが安いですか？ = 紅茶
+ 紅茶の方が安いです。
- 紅茶とコーヒーでは、コーヒーの方が安いです。
"""


def cases(text):
    for block in text.strip().split("\n\n"):
        heading, *answers = block.split("\n")
        question, reference = heading.split(" = ")
        for line in answers:
            yield question, reference, line[2:].replace("\\n", "\n"), line[0]


def sign_of(score):
    return "+" if score.points else "?" if score.unclear else "!"


@pytest.mark.parametrize("text", [FIRST, SECOND, CONCLUSIONS], ids=["first", "second", "conclusions"])
def test_short_answers_are_marked_as_a_fair_person_would_or_left_unclear(text):
    misread = [
        f"{question} = {reference}: {answer} ({score.explanation})"
        for question, reference, answer, sign in cases(text)
        if sign_of(score := scored(reference, answer, question)) not in sign.replace("-", "!?")
    ]
    assert not misread, "\n".join(misread)


def test_hard_answers_that_were_written_without_sight_of_the_rules():
    signs = {0: "", 1: ""}
    for row in read_rows(Path(__file__).parent / "support/hard_answers.jsonl"):
        score = scored(row["reference"], row["answer"], row["question"], row["rule"], row.get("options", ()))
        signs[row["right_mark"]] += sign_of(score)
    assert (len(signs[0]), len(signs[1])) == (100, 100)
    assert (signs[0].count("+"), signs[1].count("!")) == (0, 0)
    assert signs[1].count("+") >= 69
