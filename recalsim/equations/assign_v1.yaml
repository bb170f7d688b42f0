format: 1
title: ASSIGN score, version 1
status: confirmed against other software
outcome: >-
  First cardiovascular event, fatal or not (coronary disease, stroke, transient ischaemic attack)
population: >-
  Scottish Heart Health Extended Cohort, recruited 1984-1995, age 30-74, no cardiovascular disease
  at entry
citation: Woodward M, Brindle P, Tunstall-Pedoe H. Heart 2007;93:172-176
notes:
  - For research and teaching, not for the care of patients.
  - >-
    Coefficients and baseline survival agree between Cambio's openEHR guideline and the Python
    package cvd-risk 0.1.48. The last two digits of the women's family history coefficient, and
    the separate means, each come from one of them. The paper's appendix was not seen.
  - >-
    The authors place the coefficients in the public domain, on condition that the score is called
    the ASSIGN score and nothing else.
  - >-
    Deprivation is the raw score, not a rank or a fifth. Higher is more deprived.
time_unit: years
inputs:
  sex: {label: Sex, levels: [female, male]}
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
  family_history: {label: Parent or sibling with coronary disease or stroke before 60, binary: true}
  cigs_per_day:
    label: Cigarettes a day
    possible: [0, 200]
    span: [0, 40]
    reference: 0
  simd:
    label: Scottish Index of Multiple Deprivation (raw score)
    possible: [0, 100]
    span: [0, 80]
    reference: 16
form: cox
horizon: 10
strata:
  - when: {sex: female}
    baseline_survival: 0.9365
    terms:
      age: {coefficient: 0.07203, mean: 48.7959}
      tc_mmol: {coefficient: 0.1272, mean: 6.40706}
      hdl_mmol: {coefficient: -0.55836, mean: 1.62837}
      sbp: {coefficient: 0.01064, mean: 130.115}
      diabetes: {coefficient: 0.97727, mean: 0.0127275}
      family_history: {coefficient: 0.49159, mean: 0.326328}
      cigs_per_day: {coefficient: 0.02724, mean: 6.44058}
      simd/10: {coefficient: 0.09386, mean: 2.8247}
  - when: {sex: male}
    baseline_survival: 0.8831
    terms:
      age: {coefficient: 0.05698, mean: 48.8706}
      tc_mmol: {coefficient: 0.22286, mean: 6.2252}
      hdl_mmol: {coefficient: -0.53684, mean: 1.35042}
      sbp: {coefficient: 0.01183, mean: 133.81}
      diabetes: {coefficient: 0.81558, mean: 0.0152905}
      family_history: {coefficient: 0.275, mean: 0.263762}
      cigs_per_day: {coefficient: 0.02005, mean: 7.95841}
      simd/10: {coefficient: 0.06296, mean: 2.74038}
