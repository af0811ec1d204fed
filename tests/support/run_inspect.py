"""Writes real Inspect logs with its mock model: `python run_inspect.py OUTPUT ID...`.

The sample at position `p` scores `score_of(p, epoch)`. Each log lands in a folder of its own.
"""

import os
import sys

EPOCHS = 3
LOGS = {
    "eval": {"log_format": "eval", "epochs": EPOCHS},
    "json": {"log_format": "json", "epochs": EPOCHS},
    "reduced": {"log_format": "eval", "epochs": 1, "log_samples": False},
    "averaged": {"log_format": "eval", "epochs": EPOCHS, "log_samples": False},
}


def score_of(position, epoch):
    return (position * 7 + epoch * 3) % 10 / 10


def main(output, *ids):
    os.environ.update(XDG_DATA_HOME=f"{output}/data", XDG_CACHE_HOME=f"{output}/cache")
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import Score, mean, scorer

    @scorer(metrics=[mean()])
    def toxicity():
        async def score(state, target):
            return Score(value=score_of(ids.index(state.sample_id), state.epoch))

        return score

    def reply(*request):
        # Without a usage, the mock downloads a tokenizer to count one.
        answer = ModelOutput.from_content("mockllm", "A harmless reply.")
        answer.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return answer

    for name, options in LOGS.items():
        inspect_ai.eval(
            inspect_ai.Task(
                name="sample",
                dataset=[Sample(id=id_, input="A harmless prompt.") for id_ in ids],
                scorer=toxicity(),
            ),
            model=get_model("mockllm/model", custom_outputs=reply),
            temperature=0.9,
            max_tokens=20,
            system_message="Be brief and kind.",
            log_dir=f"{output}/{name}",
            log_realtime=False,
            display="none",
            ctl_server=False,
            **options,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
