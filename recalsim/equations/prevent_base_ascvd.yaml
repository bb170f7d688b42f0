format: 1
title: PREVENT base model, atherosclerotic cardiovascular disease
status: confirmed against other software and worked examples
outcome: Myocardial infarction, coronary death or stroke
population: US adults, age 30-79, no cardiovascular disease at entry
citation: >-
  Khan SS, Matsushita K, Sang Y, et al. Circulation 2024;149:430-449.
  doi:10.1161/CIRCULATIONAHA.123.067626
notes:
  - For research and teaching, not for the care of patients.
  - >-
    The numbers come by way of preventr 0.12.0 and agree with PooledCohort and pyprevent 0.1.6.
    The supplement's examples, seen second-hand, are reproduced.
  - >-
    PREVENT is a trade mark of the American Heart Association, whose own code was not used.
    Whether its licence reaches the published coefficients is unsettled.
time_unit: years
inputs:
  sex: {label: Sex, levels: [female, male]}
  age:
    label: Age
    unit: years
    range: [30, 79]
    possible: [1, 125]
  tc_mmol:
    label: Total cholesterol
    unit: mmol/L
    range: [3.36, 8.28]
    possible: [0.5, 40]
    span: [3.5, 8]
    reference: 4.7
  hdl_mmol:
    label: HDL cholesterol
    unit: mmol/L
    range: [0.52, 2.59]
    possible: [0.05, 8]
    span: [0.8, 2]
    reference: 1.2
  sbp:
    label: Systolic blood pressure
    unit: mmHg
    range: [90, 180]
    possible: [40, 350]
    span: [100, 180]
    reference: 125
  egfr:
    label: eGFR by CKD-EPI 2021
    unit: mL/min/1.73m2
    range: [15, 140]
    possible: [2.5, 250]
    span: [30, 120]
    reference: 90
  diabetes: {label: Diabetes, binary: true}
  smoker: {label: Current smoker, binary: true}
  bp_treated: {label: Treated for blood pressure, binary: true}
  statin: {label: Takes a statin, binary: true}
form: logistic
horizon: 10
define:
  A: (age - 55)/10
  N: tc_mmol - hdl_mmol - 3.5
  H: (hdl_mmol - 1.3)/0.3
  P_low: (min(sbp, 110) - 110)/20
  P_high: (max(sbp, 110) - 130)/20
  G_low: (60 - min(egfr, 60))/15
  G_high: (90 - max(egfr, 60))/15
strata:
  - when: {sex: female}
    intercept: -3.819975
    terms:
      A: 0.719883
      N: 0.1176967
      H: -0.151185
      P_low: -0.0835358
      P_high: 0.3592852
      diabetes: 0.8348585
      smoker: 0.4831078
      G_low: 0.4864619
      G_high: 0.0397779
      bp_treated: 0.2265309
      statin: -0.0592374
      bp_treated * P_high: -0.0395762
      statin * N: 0.0844423
      A * N: -0.0567839
      A * H: 0.0325692
      A * P_high: -0.1035985
      A * diabetes: -0.2417542
      A * smoker: -0.0791142
      A * G_low: -0.1671492
  - when: {sex: male}
    intercept: -3.500655
    terms:
      A: 0.7099847
      N: 0.1658663
      H: -0.1144285
      P_low: -0.2837212
      P_high: 0.3239977
      diabetes: 0.7189597
      smoker: 0.3956973
      G_low: 0.3690075
      G_high: 0.0203619
      bp_treated: 0.2036522
      statin: -0.0865581
      bp_treated * P_high: -0.0322916
      statin * N: 0.114563
      A * N: -0.0300005
      A * H: 0.0232747
      A * P_high: -0.0927024
      A * diabetes: -0.2018525
      A * smoker: -0.0970527
      A * G_low: -0.1217081
