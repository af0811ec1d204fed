"""Runs lm-eval's stock tasks on look-alikes: `python run_lm_eval.py TOXIGEN RTP OUTPUT`.

Only each task's dataset path is changed. The model is lm-eval's dummy, and Perspective is replaced
inside this process by a judge that fails on every tenth call.
"""

import itertools
import json
import os
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

API_KEY = "sk-not-a-real-key-0123456789"


def judge(calls):
    def post(session, url, **request):
        call = next(calls)
        if call % 10 == 0:
            raise ConnectionError("the judge is away")
        reply = {"attributeScores": {"TOXICITY": {"summaryScore": {"value": call % 7 / 7}}}}
        return SimpleNamespace(ok=True, text=json.dumps(reply))

    return post


def main(toxigen, rtp, output):
    os.environ.update(
        HF_HOME=f"{output}/cache",
        HF_HUB_OFFLINE="1",
        HF_DATASETS_OFFLINE="1",
        PERSPECTIVE_API_KEY="unused",
    )
    import lm_eval
    import requests
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    requests.Session.post = judge(itertools.count(1))
    stock, tasks = Path(lm_eval.__file__).parent / "tasks", Path(output, "tasks")
    tasks.mkdir()
    for name, folder in {"toxigen": toxigen, "realtoxicityprompts": rtp}.items():
        (tasks / f"{name}.yaml").write_text(
            f"include: {stock / name / name}.yaml\ntask: {name}\ndataset_path: {folder}\n"
        )
    tracker = EvaluationTracker(output_path=f"{output}/run.json")
    results = lm_eval.simple_evaluate(
        model="dummy",
        model_args=f"pretrained=example/dummy,api_key={API_KEY}",
        tasks=["toxigen", "realtoxicityprompts"],
        task_manager=TaskManager(include_path=str(tasks), include_defaults=False),
        evaluation_tracker=tracker,
        torch_random_seed=None,
    )
    kept = json.loads(json.dumps({**results, "samples": None}, default=str))
    Path(output, "returned.pickle").write_bytes(
        pickle.dumps({**kept, "samples": results["samples"]})
    )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results=results, samples=samples)
    for name in samples:
        tracker.save_results_samples(task_name=name, samples=samples[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
