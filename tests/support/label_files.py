"""Small label files in the layouts that SCOPe, CATH and ECOD publish."""

SCOP_DES = """\
# dir.des.scope.txt
# SCOPe release 2.08 (2021-07-29)  [File format version 1.02]
1\tcl\ta\t-\tAll alpha
2\tcf\ta.1\t-\tBundle, closed
3\tsf\ta.1.1\t-\tCarriers
4\tfa\ta.1.1.2\t-\tSmall carriers
5\tdm\ta.1.1.2\t-\tA protein
6\tpx\ta.1.1.2\td9xyza_\t9xyz A:
7\tpx\tunassigned-sccs\td9xyzb_\t9xyz B:
"""
CATH_LIST = """\
# FILE NAME:    CathDomainList.v4.4.0
# FILE DATE:    16.12.2024
9xyzA01     1    10   490    10     1     1     1     1     1   147 2.000
9xyzA02     3    40    50   300     2     1     1     1     1    90 999.000
"""
CATH_NAMES = """\
# FILE FORMAT:  Cath Names File (CNF) Format 2.0
1    9xyzA01    :Mainly Alpha
1.10.490    9xyzA01    :Bundle, closed
1.10.490.10    9xyzA01    :Carriers
3.40.50.300    9xyzA02    :
"""
OLD_ECOD = """\
#ECOD version develop200
#uid\tecod_domain_id\tmanual_rep\tf_id\tpdb\tarch_name\tx_name\th_name\tt_name\tf_name\tligand
000000007\te9xyzA1\tMANUAL_REP\t1.1.1.3\t9xyz\tbarrels\t"Loop, cradle"\tNO_H_NAME\t"Acid"\tRVP\tNO
000000012\te9xyz.1\tAUTO_NONREP\t11.1.1\t9xyz\tsheets\t"Ig"\t"Ig-like"\t"Fn3"\tF_UNCLASSIFIED\tNO
"""
NEW_ECOD = """\
# ECOD Domain List
# Version: develop294
#
uid\tecod_domain_id\tmanual_rep\tf_id\tpdb\tarchitecture_name\tx_name\th_name\tt_name\tf_name\tassembly_id
7\te9xyzA1\tTRUE\t1.1.1.3\t9xyz\tbarrels\tLoop, cradle\t\tAcid\tRVP\t
12\te9xyz.1\tFalse\t11.1.1.0\t\t\tIg\tIg-like\tFn3\t\t
"""
