format: 1
title: Framingham 1991, coronary heart disease plus stroke
status: the sum of two confirmed equations
outcome: Coronary heart disease or stroke, as the sum of the two risks
citation: >-
  Anderson KM, Odell PM, Wilson PWF, Kannel WB. Am Heart J 1991;121:293-298.
  doi:10.1016/0002-8703(91)90861-b
notes:
  - For research and teaching, not for the care of patients.
  - >-
    The validation of QRISK on THIN compares it with this sum, which is another quantity than
    framingham_1991_cvd. The sum counts twice anyone who would have both events, and is capped at 1.
form: sum
parts:
  - published: framingham_1991_chd
  - published: framingham_1991_stroke
