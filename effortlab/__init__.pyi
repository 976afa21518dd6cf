# The public names. `__init__.py` reads this list, and imports each when it is first used.

from effortlab.api import analyze as analyze
from effortlab.api import answers as answers
from effortlab.api import connect as connect
from effortlab.api import load_books as load_books
from effortlab.api import load_probes as load_probes
from effortlab.api import plan as plan
from effortlab.api import power as power
from effortlab.api import run as run
from effortlab.api import run_async as run_async
from effortlab.comparing import compare as compare
from effortlab.evaluation import evaluate as evaluate
from effortlab.forward import forward_results as forward_results
from effortlab.forward import verify_chain as verify_chain
from effortlab.frames import run_prompts as run_prompts
from effortlab_analysis.cohorts.checks.benchmarks import rival_effects as rival_effects
from effortlab_analysis.cohorts.checks.benchmarks import worth_calling as worth_calling
from effortlab_analysis.cohorts.checks.hindsight.concentration import (
    skill_concentration as skill_concentration,
)
from effortlab_analysis.cohorts.checks.hindsight.cutoff import cutoff_effects as cutoff_effects
from effortlab_analysis.cohorts.checks.hindsight.cutoff import cutoff_skill as cutoff_skill
from effortlab_analysis.cohorts.checks.hindsight.recall import recall_test as recall_test
from effortlab_analysis.cohorts.checks.hindsight.recall import unmasking_test as unmasking_test
from effortlab_analysis.cohorts.checks.holding import leak_flags as leak_flags
from effortlab_analysis.cohorts.checks.holding import skill_by_day as skill_by_day
from effortlab_analysis.cohorts.checks.tilts import explained_effects as explained_effects
from effortlab_analysis.cohorts.checks.tilts import feature_tilts as feature_tilts
from effortlab_analysis.cohorts.effects.placebo import placebo_effects as placebo_effects
from effortlab_analysis.cohorts.effects.placebo import variance_split as variance_split
from effortlab_analysis.cohorts.effects.sharp import rank_ic_effects as rank_ic_effects
from effortlab_analysis.cohorts.effects.sharp import sharp_effects as sharp_effects
from effortlab_analysis.errors import AnalysisError as AnalysisError
from effortlab_analysis.stats.means import ewc as ewc
from effortlab_analysis.stats.means import newey_west as newey_west
from effortlab_analysis.stats.multiple import holm as holm
from effortlab_analysis.stats.paired import paired_effect as paired_effect
from effortlab_analysis.stats.sequence import confidence_sequence as confidence_sequence
from effortlab_analysis.stats.sequence import safe_to_stop as safe_to_stop
from effortlab_harness.errors import InputError as InputError
