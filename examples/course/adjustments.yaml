due: 2026-10-01 23:59
timezone: America/New_York
penalty:
  per_day: 10%
  max: 50%
students:
  102:
    submitted: 2026-10-03 09:30
    reason: the time that SpeedGrader shows
  104:
    excused: true
    reason: joined the course after the due date
