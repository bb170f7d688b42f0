format: 1
title: Framingham 2008, general cardiovascular risk with body mass index
status: confirmed against other software
outcome: >-
  First cardiovascular event: coronary disease including angina, stroke, transient ischaemic
  attack, peripheral arterial disease or heart failure
population: >-
  8491 Framingham participants (4522 women), age 30-74, no cardiovascular disease at entry
citation: >-
  D'Agostino RB, Vasan RS, Pencina MJ, et al. Circulation 2008;117:743-753.
  doi:10.1161/CIRCULATIONAHA.107.699579
notes:
  - For research and teaching, not for the care of patients.
  - >-
    The numbers agree between CVrisk 1.1.1 and the Python package framingham_risk. No published
    example was found. Unlike CVrisk, this file neither raises risks to 1% nor caps them at 30%.
time_unit: years
inputs:
  sex: {label: Sex, levels: [female, male]}
  age:
    label: Age
    unit: years
    range: [30, 74]
    possible: [1, 125]
  bmi:
    label: Body mass index
    unit: kg/m2
    possible: [8, 120]
    span: [18, 40]
    reference: 22.5
  sbp:
    label: Systolic blood pressure
    unit: mmHg
    possible: [40, 350]
    span: [100, 180]
    reference: 125
  bp_treated: {label: Treated for blood pressure, binary: true}
  smoker: {label: Current smoker, binary: true}
  diabetes: {label: Diabetes, binary: true}
form: cox
horizon: 10
strata:
  - when: {sex: female}
    baseline_survival: 0.94833
    lp_mean: 26.0145
    terms:
      ln(age): 2.72107
      ln(bmi): 0.51125
      ln(sbp) * (1 - bp_treated): 2.81291
      ln(sbp) * bp_treated: 2.88267
      smoker: 0.61868
      diabetes: 0.77763
  - when: {sex: male}
    baseline_survival: 0.88431
    lp_mean: 23.9388
    terms:
      ln(age): 3.11296
      ln(bmi): 0.79277
      ln(sbp) * (1 - bp_treated): 1.85508
      ln(sbp) * bp_treated: 1.92672
      smoker: 0.70953
      diabetes: 0.5316
