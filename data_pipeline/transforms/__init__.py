"""What the tiles show. A transform turns a panel into numbers for the heatmap, and sampled numbers into forecasts."""

from data_pipeline.transforms.base import Transform
from data_pipeline.transforms.daily import Daily
from data_pipeline.transforms.paper import Paper
from data_pipeline.transforms.profiles import Profiles
from data_pipeline.transforms.returns import Returns
from data_pipeline.transforms.seasonal import Seasonal

TRANSFORMS: dict[str, type[Transform]] = {
    "paper": Paper,
    "daily": Daily,
    "returns": Returns,
    "seasonal": Seasonal,
    "profiles": Profiles,
}
