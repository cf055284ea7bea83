"""Common given names that are nearly always a man's, or nearly always a woman's.

Those that are also well-known places are left out.
"""

_MEN = """
    Aaron Adam Adrian Ahmed Alan Albert Alberto Alexander Alfred Ali Anders Andrew Andy Anthony
    Antonio Arthur Barry Ben Benjamin Bernard Bill Billy Bob Brandon Brian Bruce Bruno Carl Carlos
    Charles Christopher Colin Craig Curtis Dan Daniel Danny Dave David Dennis Derek Diego Donald
    Doug Douglas Ed Eddie Edward Eric Ernest Ethan Eugene Felix Francis Frank Fred Frederick Gabriel
    Gary Geoffrey George Gerald Giovanni Gordon Graham Greg Gregory Hans Harold Harry Hassan Henry
    Herbert Howard Hugh Hugo Ian Ibrahim Isaac Ivan Jack Jacob Jake James Jason Jeff Jeffrey Jeremy
    Jim Jimmy Joe John Johnny Jonathan Jorge Jose José Joseph Josh Joshua Juan Justin Karl Keith Ken
    Kenneth Kevin Larry Lawrence Leo Leonard Liam Louis Lucas Luis Luke Marco Marcus Mario Mark
    Martin Matt Matthew Michael Miguel Mike Mohammed Muhammad Nathan Neil Nicholas Nick Nigel Noah
    Oliver Omar Oscar Otto Owen Pablo Patrick Paul Pedro Pete Peter Philip Pierre Rahul Raj Ralph
    Ray Raymond Richard Rick Robert Roger Ronald Roy Russell Ryan Samuel Scott Sean Simon Stephen
    Steve Steven Stuart Ted Theo Theodore Thomas Tim Timothy Todd Tom Tommy Tony Victor Vincent
    Walter Wayne William Yusuf
"""
_WOMEN = """
    Abigail Ada Agnes Aisha Alice Alison Alma Amanda Amelia Amy Ana Angela Anita Ann Anna Anne Annie
    Barbara Beatrice Becky Beth Betty Brenda Bridget Carla Carmen Carol Caroline Catherine
    Chloe Christina Christine Claire Clara Claudia Cynthia Deborah Denise Diana Diane Donna Doris
    Dorothy Edith Eleanor Elena Elizabeth Ella Ellen Elsa Emily Emma Esther Eva Evelyn Fatima Fiona
    Frances Gina Gloria Grace Hannah Harriet Heather Helen Ida Ingrid Irene Isabel Isabella Jane
    Janet Jennifer Jenny Jessica Jill Joan Joanna Joanne Josephine Joyce Judith Judy Julia Julie
    Karen Karin Kate Katherine Kathleen Katie Laura Lauren Leah Lena Lily Linda Lisa Liz Lois Louise
    Lucy Lydia Maggie Margaret Maria Marie Marjorie Martha Mary Maureen Maya Megan Melissa Mia
    Michelle Miriam Molly Monica Nadia Nancy Naomi Natalie Nicole Nina Nora Olga Olivia Pamela
    Patricia Paula Peggy Priya Rachel Rebecca Rita Rosa Rose Ruth Sally Samantha Sandra Sara Sarah
    Sharon Sheila Shirley Sophia Sophie Stella Stephanie Sue Susan Sylvia Teresa Tess Tina
    Valerie Vanessa Vera Wendy Yvonne Zoe
"""
SEX_OF_GIVEN = dict.fromkeys(_MEN.split(), "he") | dict.fromkeys(_WOMEN.split(), "she")
