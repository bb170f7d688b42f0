format: 1
title: SCORE2-OP, ages 70 and over
status: confirmed against other software
outcome: >-
  Cardiovascular death, non-fatal myocardial infarction or non-fatal stroke, with other deaths as
  a competing risk
population: >-
  Europeans aged 70 and over with no cardiovascular disease; fitted on the Norwegian CONOR cohort
citation: >-
  SCORE2-OP working group and ESC Cardiovascular Risk Collaboration. Eur Heart J 2021;42:2455-2467
notes:
  - For research and teaching, not for the care of patients.
  - >-
    The numbers agree among RiskScorescvd 0.2.0, estimateCVRisk 1.1.2 and cvd-risk 0.1.48. No
    result printed in the paper was checked.
  - >-
    These are the rounded numbers that the packages share. The working group's unrounded ones move
    risk by up to 0.83 percentage points.
time_unit: years
inputs:
  sex: {label: Sex, levels: [female, male]}
  region: {label: Risk region, levels: [low, moderate, high, very_high]}
  age:
    label: Age
    unit: years
    range: [70, null]
    possible: [1, 125]
    span: [70, 89]
  sbp:
    label: Systolic blood pressure
    unit: mmHg
    possible: [40, 350]
    span: [100, 180]
    reference: 125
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
  smoker: {label: Current smoker, binary: true}
  diabetes: {label: Diabetes, binary: true}
form: cox
horizon: 10
define:
  A: age - 73
  P: sbp - 150
  C: tc_mmol - 6
  H: hdl_mmol - 1.4
strata:
  - when: {sex: female}
    baseline_survival: 0.8082
    lp_mean: 0.229
    terms:
      A: 0.0789
      smoker: 0.4921
      P: 0.0102
      diabetes: 0.601
      C: 0.0605
      H: -0.304
      A * smoker: -0.0255
      A * P: -0.0004
      A * C: -0.0009
      A * H: 0.0154
      A * diabetes: -0.0107
    strata:
      - when: {region: low}
        rescale: {link: cloglog, intercept: -0.52, slope: 1.01}
      - when: {region: moderate}
        rescale: {link: cloglog, intercept: -0.1, slope: 1.1}
      - when: {region: high}
        rescale: {link: cloglog, intercept: 0.38, slope: 1.09}
      - when: {region: very_high}
        rescale: {link: cloglog, intercept: 0.38, slope: 0.69}
  - when: {sex: male}
    baseline_survival: 0.7576
    lp_mean: 0.0929
    terms:
      A: 0.0634
      smoker: 0.3524
      P: 0.0094
      diabetes: 0.4245
      C: 0.085
      H: -0.3564
      A * smoker: -0.0247
      A * P: -0.0005
      A * C: 0.0073
      A * H: 0.0091
      A * diabetes: -0.0174
    strata:
      - when: {region: low}
        rescale: {link: cloglog, intercept: -0.34, slope: 1.19}
      - when: {region: moderate}
        rescale: {link: cloglog, intercept: 0.01, slope: 1.25}
      - when: {region: high}
        rescale: {link: cloglog, intercept: 0.08, slope: 1.15}
      - when: {region: very_high}
        rescale: {link: cloglog, intercept: 0.05, slope: 0.7}
