"""The label values used everywhere inside the package."""

BACKGROUND = 0
LV_CAVITY = 1
MYOCARDIUM = 2
RV_CAVITY = 3
# Only phantoms and users' own training labels have it.
RV_WALL = 4
# Only long-axis views have them.
LEFT_ATRIUM = 4
RIGHT_ATRIUM = 5

MYOCARDIUM_G_PER_ML = 1.05
