burnish_folder(report USES io)
