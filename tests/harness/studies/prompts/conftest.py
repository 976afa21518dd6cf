import json

import pytest

from effortlab_harness.studies.prompts.job import PromptsJob
from effortlab_harness.studies.prompts.settings import Prompts


@pytest.fixture
def job(tmp_path):
    def build(content, name="p.jsonl", models=(), function=None, withheld=(), **settings):
        if content is not None:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        for key in {"template", "schema"} & set(settings):
            if str(settings[key]).startswith("models.py:"):
                continue
            text = settings[key] if key == "template" else json.dumps(settings[key])
            (tmp_path / key).write_text(text, encoding="utf-8")
            settings[key] = key
        section = Prompts.model_validate({"file": name, **settings}, context={"folder": tmp_path})
        return PromptsJob(section, models, function, withheld=withheld)

    return build
