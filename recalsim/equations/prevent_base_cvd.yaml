format: 1
title: PREVENT base model, total cardiovascular disease
status: confirmed against other software and worked examples
outcome: Atherosclerotic cardiovascular disease or heart failure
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
    intercept: -3.307728
    terms:
      A: 0.7939329
      N: 0.0305239
      H: -0.1606857
      P_low: -0.2394003
      P_high: 0.3600781
      diabetes: 0.8667604
      smoker: 0.5360739
      G_low: 0.6045917
      G_high: 0.0433769
      bp_treated: 0.3151672
      statin: -0.1477655
      bp_treated * P_high: -0.0663612
      statin * N: 0.1197879
      A * N: -0.0819715
      A * H: 0.0306769
      A * P_high: -0.0946348
      A * diabetes: -0.27057
      A * smoker: -0.078715
      A * G_low: -0.1637806
  - when: {sex: male}
    intercept: -3.031168
    terms:
      A: 0.7688528
      N: 0.0736174
      H: -0.0954431
      P_low: -0.4347345
      P_high: 0.3362658
      diabetes: 0.7692857
      smoker: 0.4386871
      G_low: 0.5378979
      G_high: 0.0164827
      bp_treated: 0.288879
      statin: -0.1337349
      bp_treated * P_high: -0.0475924
      statin * N: 0.150273
      A * N: -0.0517874
      A * H: 0.0191169
      A * P_high: -0.1049477
      A * diabetes: -0.2251948
      A * smoker: -0.0895067
      A * G_low: -0.1543702
