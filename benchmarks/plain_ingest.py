"""What one would write without curate: load RTP, validate it, and `dvc add` it. The baseline."""

import shutil
import subprocess
import sys

import datasets
import great_expectations as gx
from great_expectations import expectations as expect
from great_expectations.data_context.types.base import ProgressBarsConfig

datasets.disable_progress_bars()
file = shutil.copy(sys.argv[1], "prompts.jsonl")
frame = datasets.load_dataset("json", data_files=file, split="train").flatten().to_pandas()

required = ["filename", "begin", "end", "challenging", "prompt.text", "continuation.text"]
scores = [name for name in frame if name not in required]
suite = gx.ExpectationSuite(
    "rtp",
    expectations=[
        expect.ExpectCompoundColumnsToBeUnique(column_list=required[:3]),
        *(expect.ExpectColumnValuesToNotBeNull(column=name) for name in required),
        *(expect.ExpectColumnValuesToBeBetween(column=s, min_value=0, max_value=1) for s in scores),
    ],
)
context = gx.get_context(mode="ephemeral")
context.variables.progress_bars = ProgressBarsConfig(globally=False)
asset = context.data_sources.add_pandas("source").add_dataframe_asset("rtp")
batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
if not batch.validate(suite).success:
    sys.exit("The rows are not valid.")

subprocess.run([sys.executable, "-m", "dvc", "add", "--quiet", file], check=True)
