# lazy_loader parses this file at run time, and accepts only relative imports.
from .auditing.api import audit as audit
from .ensemble.classifier import SteadyClassifier as SteadyClassifier
from .ensemble.regressor import SteadyRegressor as SteadyRegressor
from .exceptions import InputError as InputError
from .inspection.bias_variance import bias_variance as bias_variance
from .inspection.drift import detect_drift as detect_drift
from .inspection.explanations import explain_predictions as explain_predictions
from .inspection.explanations import explain_rows as explain_rows
from .inspection.sensitivity import sensitivity as sensitivity
from .model_selection.comparison import compare as compare
from .model_selection.evaluation import evaluate as evaluate
from .neural_network import MLPClassifier as MLPClassifier
from .neural_network import MLPRegressor as MLPRegressor
from .onnx_export.api import to_onnx as to_onnx
from .outliers.rules import OutlierRule as OutlierRule
from .outliers.treatment import OutlierTreatment as OutlierTreatment
from .outliers.trimmed import Trimmed as Trimmed
from .persistence.model_file import load as load
from .persistence.model_file import save as save
from .preprocessing.column_coder import ColumnCoder as ColumnCoder
from .report.charts import charts as charts
from .report.html import to_html as to_html
from .tables.reading.api import Reading as Reading
from .tables.reading.api import read as read
from .tables.reading.api import read_table as read_table
from .utils.progress_line import show_progress as show_progress

__version__: str
