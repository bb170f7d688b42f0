format: 1
title: Pooled Cohort Equations, ACC/AHA 2013
status: confirmed against other software and worked examples
outcome: First non-fatal myocardial infarction, coronary death, or stroke (fatal or not)
population: >-
  US community cohorts, Black and non-Hispanic White adults, age 40-79, no atherosclerotic
  cardiovascular disease at entry
citation: >-
  Goff DC, Lloyd-Jones DM, Bennett G, et al. Circulation 2014;129(25 Suppl 2):S49-S73, Table A
notes:
  - For research and teaching, not for the care of patients.
  - >-
    The numbers agree between CVrisk 1.1.1 and estimateCVRisk 1.1.2. Three of the guideline's four
    examples are reproduced; for the white man it prints 5.3%, and its coefficients give 5.38%.
  - >-
    The package PooledCohort carries more digits, and differs by up to 0.36 percentage points.
  - >-
    The age range is the guideline's. The other ranges are those that calculators apply.
  - >-
    Calculators commonly score people of any other race as white. Recode them if that is what you
    intend.
time_unit: years
inputs:
  sex: {label: Sex, levels: [female, male]}
  race: {label: Race, levels: [white, black]}
  age:
    label: Age
    unit: years
    range: [40, 79]
    possible: [1, 125]
  tc_mgdl:
    label: Total cholesterol
    unit: mg/dL
    range: [130, 320]
    possible: [30, 1600]
    span: [130, 290]
    reference: 180
  hdl_mgdl:
    label: HDL cholesterol
    unit: mg/dL
    range: [20, 100]
    possible: [4, 310]
    span: [30, 80]
    reference: 45
  sbp:
    label: Systolic blood pressure
    unit: mmHg
    range: [90, 200]
    possible: [40, 350]
    span: [100, 180]
    reference: 125
  bp_treated: {label: Treated for blood pressure, binary: true}
  smoker: {label: Current smoker, binary: true}
  diabetes: {label: Diabetes, binary: true}
form: cox
horizon: 10
strata:
  - when: {sex: female, race: white}
    baseline_survival: 0.9665
    lp_mean: -29.18
    terms:
      ln(age): -29.799
      ln(age)^2: 4.884
      ln(tc_mgdl): 13.54
      ln(age) * ln(tc_mgdl): -3.114
      ln(hdl_mgdl): -13.578
      ln(age) * ln(hdl_mgdl): 3.149
      ln(sbp) * bp_treated: 2.019
      ln(sbp) * (1 - bp_treated): 1.957
      smoker: 7.574
      ln(age) * smoker: -1.665
      diabetes: 0.661
  - when: {sex: female, race: black}
    baseline_survival: 0.9533
    lp_mean: 86.61
    terms:
      ln(age): 17.114
      ln(tc_mgdl): 0.94
      ln(hdl_mgdl): -18.92
      ln(age) * ln(hdl_mgdl): 4.475
      ln(sbp) * bp_treated: 29.291
      ln(age) * ln(sbp) * bp_treated: -6.432
      ln(sbp) * (1 - bp_treated): 27.82
      ln(age) * ln(sbp) * (1 - bp_treated): -6.087
      smoker: 0.691
      diabetes: 0.874
  - when: {sex: male, race: white}
    baseline_survival: 0.9144
    lp_mean: 61.18
    terms:
      ln(age): 12.344
      ln(tc_mgdl): 11.853
      ln(age) * ln(tc_mgdl): -2.664
      ln(hdl_mgdl): -7.99
      ln(age) * ln(hdl_mgdl): 1.769
      ln(sbp) * bp_treated: 1.797
      ln(sbp) * (1 - bp_treated): 1.764
      smoker: 7.837
      ln(age) * smoker: -1.795
      diabetes: 0.658
  - when: {sex: male, race: black}
    baseline_survival: 0.8954
    lp_mean: 19.54
    terms:
      ln(age): 2.469
      ln(tc_mgdl): 0.302
      ln(hdl_mgdl): -0.307
      ln(sbp) * bp_treated: 1.916
      ln(sbp) * (1 - bp_treated): 1.809
      smoker: 0.549
      diabetes: 0.645
