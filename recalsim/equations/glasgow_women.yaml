format: 1
title: Glasgow women, a teaching score
status: one source only
outcome: First cardiovascular event, fatal or not
population: 2301 Glasgow women, age 30-74, no cardiovascular disease at entry
citation: Woodward M, Tunstall-Pedoe H, Peters SAE. Heart 2017;103:538-545, Box 1
notes:
  - For research and teaching, not for the care of patients.
  - >-
    The numbers come from Box 1 of the article alone. The Cox form and the units of cholesterol
    are inferred, and no other implementation or worked example was found.
  - >-
    It was built as an illustration, and the article reports that it overestimates risk in the
    rest of Scotland.
time_unit: years
inputs:
  sex: {label: Sex, levels: [female]}
  age:
    label: Age
    unit: years
    range: [30, 74]
    possible: [1, 125]
  tc_mmol:
    label: Total cholesterol
    unit: mmol/L
    possible: [0.5, 40]
    span: [3, 8]
    reference: 4.7
  hdl_mmol:
    label: HDL cholesterol
    unit: mmol/L
    possible: [0.05, 8]
    span: [0.8, 2]
    reference: 1.2
  sbp:
    label: Systolic blood pressure
    unit: mmHg
    possible: [40, 350]
    span: [100, 180]
    reference: 125
  diabetes: {label: Diabetes, binary: true}
  smoker: {label: Current smoker, binary: true}
form: cox
horizon: 10
baseline_survival: 0.939601
terms:
  age: {coefficient: 0.0674338, mean: 48.48631}
  tc_mmol: {coefficient: 0.131075, mean: 6.119344}
  hdl_mmol: {coefficient: -0.3576948, mean: 1.513783}
  sbp: {coefficient: 0.0096177, mean: 129.5398}
  diabetes: {coefficient: 0.8807747, mean: 0.013907}
  smoker: {coefficient: 0.7006343, mean: 0.4358974}
