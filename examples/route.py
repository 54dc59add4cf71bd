"""Answer questions with an FAQ router. It never imports JAX, so it starts fast and can be forked.

    esim train --config faq --config.data.train=faq.csv
    esim export --model runs/faq --output my-router
    python route.py my-router

Each line of input is a question. The output is its entry's answer, or else the entry's name.
"""

import sys

import esim_jax

MIN_SCORE = 0.8  # `esim eval` says which score gives which precision

router = esim_jax.load(sys.argv[1])

for line in sys.stdin:
    best = router.rank(line.strip(), top_k=1, min_score=MIN_SCORE)
    if best:
        print(router.answers.get(best[0].text, best[0].text), flush=True)
    else:
        print("(no answer: pass this one to a person)", flush=True)
