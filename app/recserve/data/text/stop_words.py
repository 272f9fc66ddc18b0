"""Function words: those that carry a sentence's grammar and none of its topic."""

_LISTS = {
    "english": """
        a an the this that these those each every either neither some any no all both few many much more most other
        others another such same own several i me my mine myself we us our ours ourselves you your yours yourself
        yourselves he him his himself she her hers herself it its itself they them their theirs themselves who whom
        whose which what whatever whichever whoever when whenever where wherever whereas whereby wherein why how
        anybody anyone anything anywhere everybody everyone everything everywhere nobody none nothing somebody someone
        something somewhere am is are was were be been being have has had having do does did doing done can cannot
        could may might must shall should will would ought about above across after against along among amongst around
        as at before behind below beside besides between beyond by despite down during except for from in into of off
        on onto out over per since than through throughout till to toward towards under unlike until up upon versus
        via vs with within without and or but nor so yet if unless because although though while whether then else
        also again already always ever never not only just even still too very quite rather here there now thus hence
        therefore however moreover furthermore thereby often once etc e.g i.e i'm i've i'd i'll we're we've we'd we'll
        you're you've you'd you'll he's he'd he'll she's she'd she'll it's it'd it'll they're they've they'd they'll
        that's there's here's what's who's let's isn't aren't wasn't weren't don't doesn't didn't haven't hasn't
        hadn't can't couldn't won't wouldn't shouldn't mustn't ain't
    """,
    "chinese": """
        的 地 得 了 着 过 是 在 有 和 与 及 或 并 而 且 但 也 都 就 又 还 才 再 很 更 最 太 较 不 没 没有 把 被 让 给
        对 从 向 于 以 为 由 比 将 到 之 其 所 等 该 此 这 那 各 每 某 个 些 吗 呢 吧 啊 呀 嘛 我 你 您 他 她 它 我们
        你们 他们 她们 它们 自己 这个 那个 这些 那些 这种 那种 这样 那样 这里 那里 什么 怎么 怎样 如何 为什么 哪 谁
        一个 一种 一些 以及 并且 而且 或者 但是 然而 因为 所以 因此 由于 如果 虽然 即使 不仅 然后 从而 进而 同时 此外
        另外 对于 关于 通过 根据 按照 为了 随着 基于 针对 其中 之间 之后 之前 以上 以下 可以 能够 可 能 会 要 应 应该
        已 已经 正在 非常 则 即 却 均 使 来 去 中 上 下 时 后 這 個 們 我們 他們 與 為 於 對 從 並 還 沒有 這個 這些
        因為
    """,
    "arabic": """
        في من إلى الى على عن مع هذا هذه ذلك تلك التي الذي الذين هو هي هم أنا نحن أنت كان كانت يكون أن ان إن لا لم لن
        ما ماذا قد ثم أو او و بل لكن كل بعض غير بين عند بعد قبل حتى إذا كما أي هناك هنا له لها به بها فيه فيها وفي ومن
        وقد
    """,
    "danish": """
        og i at det en et den de til er som på med han hun af for ikke der var mig sig men har om vi min havde ham nu
        over da fra du ud sin dem os op man hans hvor eller hvad skal selv her alle vil blev kunne ind når være noget
        efter ned denne dette også under have dig meget kan jeg hvis
    """,
    "dutch": """
        de het een en of maar want dat die dit deze ik je jij u hij zij ze wij we jullie mij me hem haar ons hun mijn
        zijn is ben bent was waren wordt worden werd heb hebt heeft hebben had zal zou kan kunnen moet van in op aan
        met voor naar bij uit over door om tot te als dan ook nog al niet geen wel er hier daar wat wie waar hoe zo
        zeer zich
    """,
    "finnish": """
        ja tai mutta että kun jos koska kuin niin myös vain ei en et on ovat oli olivat olla ole ollut olen minä sinä
        hän me te he se ne tämä tuo nämä sen sitä siitä joka jotka mikä mitä kanssa mukaan jälkeen ennen nyt jo vielä
        sekä
    """,
    "french": """
        le la les l un une des du de d au aux ce cet cette ces c mon ma mes ton ta tes son sa ses notre nos votre vos
        leur leurs je j tu il elle on nous vous ils elles me m te t se s lui y en moi toi qui que qu quoi dont où et
        ou mais donc ni car si comme quand lorsque à dans par pour sur sous avec sans chez vers entre depuis pendant
        avant après ne n pas plus très aussi tout tous toute toutes même est sont suis es sommes êtes était étaient
        être sera serait ai as a avons avez ont avait avoir eu peut cela ça ceci ici là alors encore déjà aujourd
        hui jusqu
    """,
    "german": """
        der die das den dem des ein eine einer eines einem einen kein keine ich du er sie es wir ihr mich mir dich dir
        ihn ihm uns euch ihnen sich man mein meine dein sein seine seiner ihre ihrer unser dieser diese dieses diesem
        diesen und oder aber denn dass daß weil wenn als wie ob in im ins an am auf aus bei beim mit nach von vom zu
        zum zur für über unter vor durch gegen ohne um bis zwischen ist sind bin bist war waren wird werden wurde
        wurden hat haben habe hatte kann können muss soll nicht auch nur noch schon sehr so da dann hier dort was wer
        wo alle mehr
    """,
    "greek": """
        ο η το οι τα του της των τον την τη τους τις ένας μια μία ένα και ή αλλά ότι αν που πως σε στο στη στην στον
        στα στις στους με για από προς είναι ήταν έχει έχουν θα να δεν μην εγώ εσύ αυτός αυτή αυτό αυτά μου σου μας
        σας πολύ
    """,
    "hebrew": """
        של את על עם אל מן זה זאת זו אלה הוא היא הם הן אני אתה אנחנו לא כן גם או אבל כי אם אשר כל יש אין היה מה מי
    """,
    "hindi": """
        है हैं था थी थे हो होता होती होते हूँ हूं का की के को में से पर ने तक और या लेकिन कि तो भी ही नहीं न यह वह ये
        वे इस उस इन उन मैं हम तुम आप मेरा मेरी मेरे मुझे अपना अपनी अपने जो क्या कौन कब कहाँ एक कुछ सब बहुत लिए साथ कर
        करना करता करते किया गया गई रहा रही रहे
    """,
    "indonesian": """
        yang dan atau tetapi di ke dari pada dalam untuk dengan oleh ini itu saya aku kamu anda dia ia kami kita
        mereka adalah ialah akan telah sudah sedang tidak bukan juga saja sangat lebih karena jika bahwa sebagai ada
        dapat bisa
    """,
    "italian": """
        il lo la i gli le l un uno una di d del dello della dei degli delle dell a al allo alla ai agli alle all da
        dal dalla dall in nel nello nella nei nelle nell con su sul sulla sull per tra fra e ed o ma se che chi cui
        come quando dove perché io tu lui lei noi voi loro mi ti si ci c vi ne mio mia suo sua questo questa questi
        quello quella è sono sei siamo era erano essere stato ho hai ha abbiamo hanno non più molto anche già tutto
        tutti
    """,
    "korean": """
        그 이 저 것 수 등 및 또는 그리고 그러나 하지만 또한 나는 우리 있다 없다 하다 한다 있는 하는 있습니다 합니다
        대한 위해
    """,
    "norwegian": """
        og i å at det en et ei den de til er som på med han hun av for ikke der var meg seg men har om vi min hadde
        ham nå over da fra du ut sin dem oss opp man hans hvor eller hva skal selv her alle vil ble kunne inn når være
        noe etter ned denne dette også under ha deg mye kan jeg hvis
    """,
    "polish": """
        i a oraz lub albo ale że bo gdy jeśli czy w we z ze na do od po za o u przy przez dla bez nad pod ja ty on ona
        ono my wy oni się go mu jej jego ich ten ta to te tego tej tym który która które jest są był była było być nie
        tak już tylko też także bardzo jak co
    """,
    "portuguese": """
        o a os as um uma uns umas de do da dos das em no na nos nas ao aos à às por pelo pela para com sem sobre entre
        até e ou mas se que quem qual como quando onde porque eu tu ele ela nós eles elas você me te lhe meu minha seu
        sua seus suas este esta isto esse essa isso é são sou era foi foram ser está estão tem têm ter há não mais
        muito também já só todo todos
    """,
    "russian": """
        и а но или да что чтобы как если когда потому в во на с со к ко у о об от до из за по под над при для без
        через я ты он она оно мы вы они меня мне тебя его ее её ему ей нас нам вас вам их им себя мой свой наш этот
        эта это эти этого этой том тот та то те который которая которые кто где весь все всё был была было были быть
        есть будет не ни нет же ли бы уже еще ещё только также тоже очень так там тут здесь
    """,
    "spanish": """
        el la los las lo un una unos unas de del a al en con sin por para sobre entre hasta desde y e o u pero si que
        qué quien cual como cómo cuando donde porque yo tú él ella nosotros ellos ellas usted me te se le les nos mi
        mis tu su sus este esta esto estos estas ese esa eso es son soy era fue fueron ser sido está están estar ha
        han he hay había no sí más muy también ya solo todo todos toda todas otro otra
    """,
    "swedish": """
        och i att det en ett den de till är som på med han hon av för inte där var mig sig men har om vi min hade
        honom nu över då från du ut sin dem oss upp man hans eller vad ska själv här alla vill blev kunde in när vara
        något efter denna detta också under ha dig mycket kan jag så
    """,
    "turkish": """
        ve veya ama fakat ile için gibi kadar göre sonra önce bir bu şu o ben sen biz siz onlar bunu onun her hiç çok
        daha en de da ki mi mı mu mü ne değil var yok olan olarak ise çünkü
    """,
    "ukrainian": """
        і й та а але або що щоб як якщо коли в у на з із зі до від за по під над при для без про я ти він вона воно ми
        ви вони його її їх цей ця це ці той який яка які був була було були бути є не ні вже ще тільки також дуже так
    """,
}

STOP_WORDS = {language: frozenset(words.split()) for language, words in _LISTS.items()}
