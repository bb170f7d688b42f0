format: 1
title: Framingham 2008, general cardiovascular risk with lipids
status: confirmed against other software and worked examples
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
    The numbers agree among CVrisk 1.1.1, estimateCVRisk 1.1.2 and cvd-risk 0.1.48. Both examples
    of the paper, seen second-hand, are reproduced.
time_unit: years
inputs:
  sex: {label: Sex, levels: [female, male]}
  age:
    label: Age
    unit: years
    range: [30, 74]
    possible: [1, 125]
  tc_mgdl:
    label: Total cholesterol
    unit: mg/dL
    possible: [30, 1600]
    span: [130, 290]
    reference: 180
  hdl_mgdl:
    label: HDL cholesterol
    unit: mg/dL
    possible: [4, 310]
    span: [30, 80]
    reference: 45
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
    baseline_survival: 0.95012
    lp_mean: 26.1931
    terms:
      ln(age): 2.32888
      ln(tc_mgdl): 1.20904
      ln(hdl_mgdl): -0.70833
      ln(sbp) * (1 - bp_treated): 2.76157
      ln(sbp) * bp_treated: 2.82263
      smoker: 0.52873
      diabetes: 0.69154
  - when: {sex: male}
    baseline_survival: 0.88936
    lp_mean: 23.9802
    terms:
      ln(age): 3.06117
      ln(tc_mgdl): 1.1237
      ln(hdl_mgdl): -0.93263
      ln(sbp) * (1 - bp_treated): 1.93303
      ln(sbp) * bp_treated: 1.99881
      smoker: 0.65451
      diabetes: 0.57367
