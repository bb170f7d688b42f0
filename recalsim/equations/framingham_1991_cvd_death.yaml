format: 1
title: Framingham 1991, cardiovascular death
status: confirmed against other software
outcome: Death from cardiovascular disease
population: >-
  5573 Framingham original and offspring participants, age 30-74, no cardiovascular disease at
  entry
citation: >-
  Anderson KM, Odell PM, Wilson PWF, Kannel WB. Am Heart J 1991;121:293-298.
  doi:10.1016/0002-8703(91)90861-b
notes:
  - For research and teaching, not for the care of patients.
  - >-
    The numbers agree between a C++ decision-support table and the R package cvdanderson 0.2.0.
    The printed table was not seen. Three published examples are reproduced for coronary disease;
    none was found for stroke, infarction or either cause of death.
  - >-
    A larger linear predictor is a longer time to the event, so harmful factors have negative
    coefficients.
  - >-
    A smoker smokes now, or stopped under a year ago. Where no ECG was recorded, ecg_lvh is
    usually taken as 0.
time_unit: years
inputs:
  sex: {label: Sex, levels: [female, male]}
  age:
    label: Age
    unit: years
    range: [30, 74]
    possible: [1, 125]
  sbp:
    label: Systolic blood pressure
    unit: mmHg
    possible: [40, 350]
    span: [100, 180]
    reference: 125
  tc_hdl_ratio:
    label: Total over HDL cholesterol
    possible: [1, 100]
    span: [2, 9]
    reference: 4
  smoker: {label: Current smoker, binary: true}
  diabetes: {label: Diabetes, binary: true}
  ecg_lvh: {label: Left ventricular hypertrophy on ECG, binary: true}
form: weibull_aft
horizons: [4, 12]
define:
  female: sex == "female"
intercept: -5.0385
theta0: 0.8207
theta1: -0.4346
terms:
  female: 0.2243
  ln(age): 8.237
  ln(age)^2: -1.2109
  ln(sbp): -0.8383
  smoker: -0.1618
  ln(tc_hdl_ratio): -0.3493
  diabetes: -0.0833
  diabetes * female: -0.2067
  ecg_lvh: -0.2946
