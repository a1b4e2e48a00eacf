"""The names of the built-in functions, so that checking one need not load the library."""

_NAMES = """
abstime allcompare anycompare argstolist avg bool ceil ceiling countmatches currenttime daytime
debug envv1tov2 eval evalineachcontext floor formattime getdayofmonth getdayofweek getdayofyear
getdays gethours getminutes getmonth getseconds getyear identicalmember ifthenelse int interval
isabstime isboolean isclassad iserror isinteger islist isreal isreltime isstring isundefined join
listtoargs max member mergeenvironment min pow quantize random real regexp regexpmember regexps
reltime replace replaceall round size split splitslotname splittime splitusername strcat strcmp
stricmp string stringlist_regexpmember stringlistavg stringlistimember stringlistisubsetmatch
stringlistmax stringlistmember stringlistmin stringlistsintersect stringlistsize
stringlistsubsetmatch stringlistsum substr sum time timezoneoffset tolower toupper unparse
unresolved userhome usermap version_in_range versioncmp versioneq versionge versiongt versionle
versionlt
"""

FUNCTION_NAMES = frozenset(_NAMES.split())
